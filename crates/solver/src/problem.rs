//! Optimisation problems as users state them.

use std::fmt;
use std::sync::Arc;

use ceilnet_engine::{Coupling, Weights};

use crate::constraint::propagate_bounds;
use crate::model::{ModelBuilder, QuadraticModel};
use crate::objective::{Objective, Products};
use crate::{Constraint, Error, Sparse, Violation};

/// The direction of optimisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sense {
    /// Lower objective values are better.
    Minimise,
    /// Higher objective values are better.
    Maximise,
}

impl Sense {
    /// Returns whether `value` is at least as good as `target`, within a relative tolerance of 1e-12.
    pub fn reaches_target(self, value: f64, target: f64) -> bool {
        self.sign() * (value - target) <= 1e-12 * target.abs()
    }

    /// The factor that converts the objective to a minimisation.
    pub(crate) fn sign(self) -> f64 {
        if self == Self::Minimise { 1.0 } else { -1.0 }
    }
}

/// Two zero-based vertex indices, and the weight of the edge between them.
pub type Edge = (u32, u32, f64);

/// A quadratic objective over bounded integer variables, with any linear constraints.
#[derive(Clone)]
pub struct Problem {
    sense: Sense,
    pub(crate) objective: Arc<Objective>,
    /// The inclusive bounds of each variable. They are integers, or infinite.
    bounds: Vec<[f64; 2]>,
    constraints: Vec<Constraint>,
    variable_names: Option<Vec<String>>,
    pub(crate) initial_state: Option<Vec<i64>>,
}

impl Problem {
    /// Creates the problem of optimising xᵀQx + cᵀx + `constant`.
    ///
    /// `q` is dense or [`Sparse`], and needn't be symmetric. `bounds` has the inclusive lower and
    /// upper bound of each variable, or one pair for all. A bound may be infinite if the constraints
    /// imply a finite one.
    ///
    /// # Errors
    /// If the sizes disagree, a coefficient isn't finite, or a pair of bounds contains no integer.
    pub fn quadratic(
        sense: Sense,
        q: impl Weights,
        c: Vec<f64>,
        constant: f64,
        bounds: &[[f64; 2]],
    ) -> Result<Self, Error> {
        let q = q.into_coupling()?;
        check_values("c", &c, q.neurons())?;
        check_values("the constant", &[constant], 1)?;
        Self::new(
            sense,
            c.len(),
            Objective::Quadratic { q: Products::new(&q)?, linear: c, constant },
            bounds,
        )
    }

    /// Creates the problem of optimising cᵀx. `bounds` is as for [`quadratic`](Self::quadratic).
    ///
    /// # Errors
    /// As for [`quadratic`](Self::quadratic).
    pub fn linear(sense: Sense, c: Vec<f64>, bounds: &[[f64; 2]]) -> Result<Self, Error> {
        Self::quadratic(sense, Sparse::new([c.len(); 2], || [])?, c, 0.0, bounds)
    }

    /// Creates the max-cut problem: assign each vertex to side 0 or 1, to maximise the total weight
    /// of the `edges` between the sides. The weights of repeated edges are summed.
    ///
    /// # Errors
    /// If a vertex index is out of range, or a weight isn't finite.
    pub fn max_cut(vertex_count: usize, edges: Vec<Edge>) -> Result<Self, Error> {
        // The matrix constructor names what is wrong with the size or with the first invalid edge.
        let entries = edges.iter().map(|&(i, j, weight)| (i as usize, j as usize, weight));
        let invalid = entries
            .into_iter()
            .find(|&(i, j, weight)| i.max(j) >= vertex_count || !weight.is_finite());
        Sparse::new([vertex_count; 2], || invalid)?;
        Self::new(Sense::Maximise, vertex_count, Objective::Cut(edges), &[[0.0, 1.0]])
    }

    /// Creates the [`max_cut`](Self::max_cut) problem of an `adjacency` matrix, which lists each edge
    /// once or in both directions.
    ///
    /// # Errors
    /// If an edge's two weights differ.
    pub fn max_cut_from_adjacency(adjacency: &Sparse) -> Result<Self, Error> {
        let mut edges = Vec::new();
        for (i, j, weight) in adjacency.entries() {
            let reverse = adjacency.get(j, i);
            if reverse != 0.0 && (reverse - weight).abs() > 1e-6 * weight.abs() {
                return Err(Error::Directed(i, j));
            } else if i < j || reverse == 0.0 {
                edges.push((i as u32, j as u32, weight));
            }
        }
        Self::max_cut(adjacency.neurons(), edges)
    }

    /// Creates the integer least-squares problem of minimising ‖Ax - b‖².
    ///
    /// A has `column_count` columns, one row for each value of `b`, and the `(row, column, value)`
    /// entries in `a`.
    ///
    /// # Errors
    /// As for [`quadratic`](Self::quadratic).
    pub fn least_squares(
        column_count: usize,
        mut a: Vec<(u32, u32, f64)>,
        b: Vec<f64>,
        bounds: &[[f64; 2]],
    ) -> Result<Self, Error> {
        check_values("b", &b, b.len())?;
        Sparse::new([column_count; 2], || [])?;
        for &(row, column, value) in &a {
            for (name, found, index) in [("b", b.len(), row), ("a row of A", column_count, column)]
            {
                let expected = index as usize + 1;
                (found >= expected).ok_or(Error::Length { name, found, expected })?;
            }
            check_values("A", &[value], 1)?;
        }
        a.sort_by_key(|&(row, ..)| row);
        Self::new(Sense::Minimise, column_count, Objective::SquaredResidual { a, b }, bounds)
    }

    fn new(
        sense: Sense,
        variable_count: usize,
        objective: Objective,
        bounds: &[[f64; 2]],
    ) -> Result<Self, Error> {
        if bounds.len() != variable_count && bounds.len() != 1 {
            return Err(Error::Length {
                name: "bounds",
                found: bounds.len(),
                expected: variable_count,
            });
        }
        let round_inwards = |(index, &[lower, upper]): (usize, &[f64; 2])| {
            let (variable, reason) =
                (|| describe_variable(None, index), "which contain no integer");
            match lower.ceil() <= upper.floor() {
                true => Ok([lower.ceil(), upper.floor()]),
                false => Err(Error::Bounds { variable: variable(), lower, upper, reason }),
            }
        };
        let bounds = bounds.iter().cycle().take(variable_count).enumerate().map(round_inwards);
        Ok(Self {
            sense,
            objective: Arc::new(objective),
            bounds: bounds.collect::<Result<_, _>>()?,
            constraints: Vec::new(),
            variable_names: None,
            initial_state: None,
        })
    }

    /// Adds linear `constraints`.
    ///
    /// # Errors
    /// If one has an unknown variable, a coefficient that isn't finite, or an empty range.
    pub fn with_constraints(
        mut self,
        constraints: impl IntoIterator<Item = Constraint>,
    ) -> Result<Self, Error> {
        for mut constraint in constraints {
            if constraint.name.is_empty() {
                constraint.name = format!("c{}", self.constraints.len());
            }
            constraint.normalize_terms();
            let (Constraint { terms, lower, upper, .. }, count) = (&constraint, self.bounds.len());
            let reason = if let Some((index, _)) = terms.last().filter(|term| term.0 >= count) {
                format!("has the variable index {index}, but there are {count} variables")
            } else if let Some((_, value)) = terms.iter().find(|term| !term.1.is_finite()) {
                format!("has the coefficient {value}, which isn't finite")
            } else if !(lower <= upper && *lower < f64::INFINITY && *upper > f64::NEG_INFINITY) {
                format!("has the bounds {lower} and {upper}, which contain no number")
            } else {
                self.constraints.push(constraint);
                continue;
            };
            return Err(Error::Constraint { name: constraint.name, reason });
        }
        Ok(self)
    }

    /// Sets a warm start. The solution is never worse than `state`, which needn't be feasible.
    ///
    /// # Errors
    /// If `state` has the wrong length, or a value outside its variable's bounds.
    pub fn with_initial_state(self, state: Vec<i64>) -> Result<Self, Error> {
        check_length("the initial state", state.len(), self.bounds.len())?;
        for (index, (&value, &[lower, upper])) in state.iter().zip(&self.bounds).enumerate() {
            if !(lower..=upper).contains(&(value as f64)) {
                let variable = describe_variable(self.variable_names(), index);
                return Err(Error::InitialState { variable, value, lower, upper });
            }
        }
        Ok(Self { initial_state: Some(state), ..self })
    }

    /// Names the variables, for reports and error messages.
    ///
    /// # Errors
    /// If the number of `names` differs from the number of variables.
    pub fn with_variable_names(self, names: Vec<String>) -> Result<Self, Error> {
        check_length("the list of names", names.len(), self.bounds.len())?;
        Ok(Self { variable_names: Some(names), ..self })
    }

    /// Sets the direction of optimisation.
    #[must_use]
    pub fn with_sense(self, sense: Sense) -> Self {
        Self { sense, ..self }
    }

    /// Returns the number of variables.
    pub fn variable_count(&self) -> usize {
        self.bounds.len()
    }

    /// Returns the variables' names, if they have any.
    pub fn variable_names(&self) -> Option<&[String]> {
        self.variable_names.as_deref()
    }

    /// Returns each variable's inclusive bounds, rounded inwards to integers.
    pub fn bounds(&self) -> &[[f64; 2]] {
        &self.bounds
    }

    /// Returns the constraints, in the order that they were added.
    pub fn constraints(&self) -> &[Constraint] {
        &self.constraints
    }

    /// Returns the direction of optimisation.
    pub fn sense(&self) -> Sense {
        self.sense
    }

    /// Computes the objective at `state`. Where its terms cancel, only the result is rounded.
    ///
    /// # Panics
    /// If `state` has fewer values than there are variables.
    pub fn evaluate_objective(&self, state: &[i64]) -> f64 {
        self.objective.evaluate_at(&to_reals(&state[..self.variable_count()]))
    }

    /// Lists the constraints that `state` violates. The list is empty if `state` is feasible.
    ///
    /// # Panics
    /// If `state` has fewer values than there are variables.
    pub fn find_violations(&self, state: &[i64]) -> Vec<Violation> {
        let to_violation = |constraint: &Constraint| {
            let amount = constraint.compute_violation(state);
            (amount > 0.0).then(|| Violation { name: constraint.name.clone(), amount })
        };
        self.constraints.iter().filter_map(to_violation).collect()
    }

    /// Converts the problem to a network. Also returns `false` if bound propagation proves it
    /// infeasible. `keeps_all_levels` asks for every value of a non-convex variable to be a level.
    pub(crate) fn build_model(
        &self,
        keeps_all_levels: bool,
    ) -> Result<(QuadraticModel, bool), Error> {
        let mut bounds = self.bounds.clone();
        let may_be_feasible = propagate_bounds(&self.constraints, &mut bounds);
        let builder = ModelBuilder { problem: self, bounds: &bounds, keeps_all_levels };
        Ok((self.objective.build_model(builder)?, may_be_feasible))
    }
}

impl fmt::Debug for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Problem")
            .field("sense", &self.sense)
            .field("variable_count", &self.variable_count())
            .field("constraint_count", &self.constraints.len())
            .finish_non_exhaustive()
    }
}

pub(crate) fn to_reals(state: &[i64]) -> Vec<f64> {
    state.iter().map(|&value| value as f64).collect()
}

/// Returns how error messages refer to the variable at `index`.
pub(crate) fn describe_variable(names: Option<&[String]>, index: usize) -> String {
    names.map_or_else(|| format!("{index} (from 0)"), |names| names[index].clone())
}

fn check_length(name: &'static str, found: usize, expected: usize) -> Result<(), Error> {
    (found == expected).ok_or(Error::Length { name, found, expected })
}

fn check_values(name: &'static str, values: &[f64], expected: usize) -> Result<(), Error> {
    check_length(name, values.len(), expected)?;
    values.iter().all(|value| value.is_finite()).ok_or(Error::NotFinite(name))
}
