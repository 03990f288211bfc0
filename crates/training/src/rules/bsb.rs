//! Hebbian training for Brain-State-in-a-Box, as in Bonaccorso's "Hopfield Networks addendum:
//! Brain-State-in-a-Box model".

use std::sync::Arc;

use ceilnet_compute::{Cancelled, stream, try_parallel_map, vectorized};
use ceilnet_dynamics::{Feedback, Graded, MAX_DENSE_NEURONS, Matrix, Network, Schedule, Signs};
use ceilnet_linear::{transposed, update_lower, view};
use nalgebra::DMatrix;
use rand::RngExt;

use super::find_parameter;
use crate::parameters::{Kind, Parameter, Value};
use crate::{Edit, Error, Model, Patterns, StorageRule};

/// The storage rule of Brain-State-in-a-Box. The defaults are those of Bonaccorso's article.
///
/// W starts as a random symmetric matrix, and each epoch adds ΔW = αxxᵀ for every pattern x. The
/// network's update is x ← clip(Wx).
///
/// ```
/// # use ceilnet_training::{BsbRule, dynamics::{Schedule, nalgebra::DMatrix}};
/// let rule = BsbRule::default().with_learning_rate(0.1).with_epochs(20);
/// let network = rule.train_on_reals(&DMatrix::from_vec(2, 1, vec![0.9, -0.7]))?;
/// assert_eq!(network.run(&[0.2, 0.1], &Schedule::Sync.into())?.state, [1.0, -1.0]);
/// # Ok::<(), ceilnet_training::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BsbRule {
    /// The learning rate α. The default is 0.5.
    pub learning_rate: f64,
    /// The number of passes over the patterns. The default is 100.
    pub epochs: usize,
    /// The initial weights are U + Uᵀ, with U uniform within ± this value. The default is 0.1.
    pub initial_range: f64,
    /// The seed of the initial weights. The default is 0.
    pub seed: u64,
}

impl Default for BsbRule {
    fn default() -> Self {
        Self { learning_rate: 0.5, epochs: 100, initial_range: 0.1, seed: 0 }
    }
}

impl BsbRule {
    /// Sets the learning rate α.
    #[must_use]
    pub fn with_learning_rate(self, learning_rate: f64) -> Self {
        Self { learning_rate, ..self }
    }

    /// Sets the number of passes over the patterns.
    #[must_use]
    pub fn with_epochs(self, epochs: usize) -> Self {
        Self { epochs, ..self }
    }

    /// Sets the range of the random initial weights.
    #[must_use]
    pub fn with_initial_range(self, initial_range: f64) -> Self {
        Self { initial_range, ..self }
    }

    /// Sets the seed of the initial weights.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Trains a network on binary `patterns`, as corners of the box [-1, 1]ᴺ.
    ///
    /// # Errors
    /// If K is not 1, there are more than [`MAX_DENSE_NEURONS`] neurons, an option is negative or
    /// not finite, or the work is cancelled.
    pub fn train(&self, patterns: &Patterns<'_>) -> Result<Network<Graded>, Error> {
        self.validate()?;
        patterns.require_binary()?;
        patterns.require_max_neurons(MAX_DENSE_NEURONS)?;
        let n = patterns.neurons;
        let Some(signs) = Signs::new(patterns.levels, n) else {
            return self.build_from_sums(patterns.sum_outer_products()?, |_, _| {});
        };
        self.build_from_sums(DMatrix::from_vec(n, n, vec![0.0; n * n]), |j, sums| {
            sums.iter_mut().zip(signs.sum_lower_column(j)).for_each(|(to, sum)| *to = sum.into());
        })
    }

    /// Trains a network on the columns of `patterns`, which may lie anywhere in the box [-1, 1]ᴺ.
    ///
    /// # Errors
    /// If a value is outside the box, there are more than [`MAX_DENSE_NEURONS`] neurons, an option
    /// is negative or not finite, or the work is cancelled.
    pub fn train_on_reals(&self, patterns: &DMatrix<f64>) -> Result<Network<Graded>, Error> {
        self.validate()?;
        let neurons = patterns.nrows();
        (neurons <= MAX_DENSE_NEURONS)
            .ok_or(Error::TooManyNeurons { neurons, limit: MAX_DENSE_NEURONS })?;
        if let Some(&value) = patterns.iter().find(|value| !(-1.0..=1.0).contains(*value)) {
            return Err(Error::OutsideBox(value));
        }
        let mut sums = DMatrix::zeros(neurons, neurons);
        update_lower(&mut sums, 0.0, view(patterns), transposed(patterns))?;
        self.build_from_sums(sums, |_, _| {})
    }

    /// Builds the network from the lower triangle of Σ xxᵀ, which it overwrites with W.
    /// `prepare_column` may first set a column's sums, from the diagonal down.
    fn build_from_sums(
        &self,
        mut weights: DMatrix<f64>,
        prepare_column: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Result<Network<Graded>, Error> {
        let (n, gain) = (weights.nrows(), self.gain());
        let uniform = |word: i32| self.initial_range * f64::from(word) / 2_147_483_648.0;
        let columns = weights.as_mut_slice().chunks_mut(n.max(1)).enumerate();
        try_parallel_map(columns, 3 * n, |(j, column)| {
            prepare_column(j, &mut column[j..]);
            // One stream gives each column a word for its diagonal, then two per entry below it.
            let (mut rng, mut words) = (stream(self.seed, 0, 0), vec![0; 2 * (n - j) - 1]);
            rng.set_word_pos((j * (2 * n - j)) as u128);
            rng.fill(&mut words[..]);
            column[j] = gain * column[j] + 2.0 * uniform(words[0]);
            vectorized(
                #[inline(always)]
                || {
                    for (weight, &[a, b]) in
                        column[j + 1..].iter_mut().zip(words[1..].as_chunks().0)
                    {
                        *weight = gain * *weight + uniform(a) + uniform(b);
                    }
                },
            );
            Ok::<_, Cancelled>(())
        })?;
        build_network(weights)
    }

    /// Returns the total coefficient of each pattern's xxᵀ in W, over all epochs.
    fn gain(&self) -> f64 {
        self.learning_rate * self.epochs as f64
    }

    fn validate(&self) -> Result<(), Error> {
        for (name, value) in
            [("learning_rate", self.learning_rate), ("initial_range", self.initial_range)]
        {
            (value.is_finite() && value >= 0.0).ok_or(Error::Setting { name, value })?;
        }
        Ok(())
    }
}

impl StorageRule for BsbRule {
    fn name(&self) -> &str {
        "bsb"
    }

    fn about(&self) -> &str {
        "Brain-State-in-a-Box; two levels, or real values from -1 to 1"
    }

    fn parameters(&self) -> Vec<Parameter> {
        let number = |name, description, value| {
            Parameter::new(name, description, Kind::Number, Value::Number(value))
        };
        let integer = |name, description, value| {
            Parameter::new(name, description, Kind::Integer, Value::Integer(value))
        };
        vec![
            number("learning_rate", "The learning rate α in ΔW = αxxᵀ", self.learning_rate)
                .with_value_name("A"),
            integer("epochs", "The number of passes over the patterns", self.epochs as u64)
                .with_value_name("N"),
            number(
                "initial_range",
                "The initial weights are U + Uᵀ, with U uniform from -R to R",
                self.initial_range,
            )
            .with_value_name("R"),
            integer("seed", "The random seed of the initial weights", self.seed)
                .with_value_name("S"),
        ]
    }

    fn text_form_parameters(&self) -> Vec<Parameter> {
        let defaults = Self::default().parameters();
        self.parameters().into_iter().filter(|parameter| !defaults.contains(parameter)).collect()
    }

    fn with_parameters(&self, values: &[(&str, Value)]) -> Result<Arc<dyn StorageRule>, Error> {
        let mut rule = *self;
        for (name, value) in values {
            rule = match (*name, value, value.as_f64()) {
                ("learning_rate", _, Some(rate)) => rule.with_learning_rate(rate),
                ("initial_range", _, Some(range)) => rule.with_initial_range(range),
                ("epochs", &Value::Integer(epochs), _) => rule.with_epochs(epochs as usize),
                ("seed", &Value::Integer(seed), _) => rule.with_seed(seed),
                _ => return Err(find_parameter(self, name)?.reject(value).into()),
            };
        }
        rule.validate()?;
        Ok(Arc::new(rule))
    }

    fn train(&self, patterns: &Patterns<'_>) -> Result<Model, Error> {
        BsbRule::train(self, patterns).map(Model::new)
    }

    fn accepts_real_patterns(&self) -> bool {
        true
    }

    fn train_on_reals(&self, patterns: &DMatrix<f64>) -> Result<Model, Error> {
        BsbRule::train_on_reals(self, patterns).map(Model::new)
    }

    fn update(
        &self,
        previous: Model,
        edit: &Edit,
        patterns: &Patterns<'_>,
    ) -> Result<Model, Error> {
        let previous = previous.into_network::<Graded>()?;
        let [added, removed] = edit.split_patterns(patterns, previous.neurons())?;
        let mut weights = previous.weights()?;
        drop(previous);
        added.add_outer_products(self.gain(), &mut weights)?;
        removed.add_outer_products(-self.gain(), &mut weights)?;
        build_network(weights).map(Model::new)
    }

    fn is_multilevel(&self) -> bool {
        false
    }

    fn schedule(&self) -> Schedule {
        Schedule::Sync
    }
}

fn build_network(lower_triangle: DMatrix<f64>) -> Result<Network<Graded>, Error> {
    Ok(Network::bsb(Matrix::from_lower(lower_triangle)?, Feedback::default())?)
}
