//! Polynomials of a pixel's position, in a basis of products of Legendre polynomials. Those are
//! orthogonal over the image, which keeps a regression on them well conditioned.

use std::array::from_fn;

use ceilnet_image::Plane;

use crate::lattice::{Cuboid, Lattice};

/// The maximum total degree of a term.
const MAX_DEGREE: usize = 4;

/// The terms that a lattice has enough pixels to determine. A polynomial is a list of coefficients of
/// the first terms.
#[derive(Clone)]
pub(crate) struct PolynomialBasis {
    lattice: Lattice,
    /// The degrees along Z, Y and X of each term, by ascending total degree.
    terms: Vec<[usize; 3]>,
}

impl PolynomialBasis {
    pub(crate) fn new(lattice: Lattice) -> Self {
        let degrees =
            Lattice::new(lattice.shape.map(|length| length.min(MAX_DEGREE + 1)), [1.0; 3]);
        let mut terms: Vec<[usize; 3]> =
            (0..degrees.pixel_count()).map(|i| degrees.to_position(i)).collect();
        terms.retain(|term| term.iter().sum::<usize>() <= MAX_DEGREE);
        terms.sort_by_key(|term| term.iter().sum::<usize>());
        Self { lattice, terms }
    }

    /// Iterates over the total degree of each term.
    pub(crate) fn iter_degrees(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().map(|term| term.iter().sum())
    }

    /// Returns the coordinates of `pixel`, each from -1 to 1.
    pub(crate) fn to_coordinates(&self, pixel: usize) -> [f64; 3] {
        let position = self.lattice.to_position(pixel);
        from_fn(|axis| self.to_coordinate(axis, position[axis]))
    }

    fn to_coordinate(&self, axis: usize, index: usize) -> f64 {
        (2 * index + 1) as f64 / self.lattice.shape[axis] as f64 - 1.0
    }

    /// Returns, for each term, its value at each of `coordinates`.
    pub(crate) fn evaluate_terms(&self, coordinates: &[[f64; 3]]) -> Vec<Vec<f64>> {
        let factors: Vec<_> =
            coordinates.iter().map(|point| point.map(compute_legendre_polynomials)).collect();
        let evaluate_term =
            |&[z, y, x]: &[usize; 3]| factors.iter().map(|[a, b, c]| a[z] * b[y] * c[x]).collect();
        self.terms.iter().map(evaluate_term).collect()
    }

    /// Returns the value of the polynomial with `coefficients` at each pixel of `tile`.
    pub(crate) fn evaluate_in_tile(&self, coefficients: &[f64], tile: &Cuboid) -> Plane {
        let [slices, rows, columns]: [Vec<_>; 3] = from_fn(|axis| {
            let coordinates = tile[axis].clone().map(|index| self.to_coordinate(axis, index));
            coordinates.map(compute_legendre_polynomials).collect()
        });
        let [_, a, b, c, d]: [Vec<f32>; _] = from_fn::<_, 5, _>(|degree| {
            columns.iter().map(|column| column[degree] as f32).collect()
        });
        let mut plane = self.lattice.restrict_to(tile).create_plane(0.0);
        for (index, values) in plane.values.chunks_mut(columns.len()).enumerate() {
            let (slice, row) = (&slices[index / rows.len()], &rows[index % rows.len()]);
            let mut factors = [0.0; MAX_DEGREE + 1];
            for (&[z, y, x], coefficient) in self.terms.iter().zip(coefficients) {
                factors[x] += (coefficient * slice[z] * row[y]) as f32;
            }
            for ((((value, a), b), c), d) in values.iter_mut().zip(&a).zip(&b).zip(&c).zip(&d) {
                *value =
                    factors[0] + factors[1] * a + factors[2] * b + factors[3] * c + factors[4] * d;
            }
        }
        plane
    }
}

fn compute_legendre_polynomials(x: f64) -> [f64; MAX_DEGREE + 1] {
    let square = x * x;
    [1.0, x, 1.5 * square - 0.5, (2.5 * square - 1.5) * x, (4.375 * square - 3.75) * square + 0.375]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tile_values_equal_linear_combination_of_terms() {
        let lattice = Lattice::new([3, 7, 9], [1.0; 3]);
        let (basis, tile) = (PolynomialBasis::new(lattice), [1..3, 2..6, 3..9]);
        let coefficients: Vec<f64> = (0..basis.terms.len()).map(|i| (i as f64).sin()).collect();
        let pixels = lattice.iter_rows(tile.clone()).flatten();
        let terms =
            basis.evaluate_terms(&pixels.map(|i| basis.to_coordinates(i)).collect::<Vec<_>>());
        for (i, actual) in
            basis.evaluate_in_tile(&coefficients, &tile).values.into_iter().enumerate()
        {
            let expected: f64 = terms.iter().zip(&coefficients).map(|(term, c)| term[i] * c).sum();
            assert!((f64::from(actual) - expected).abs() < 1e-5, "{actual} is not {expected}");
        }
    }
}
