//! Convergence of random ceiling networks: a generalization of the paper's Experiment 3.

mod trial;
mod weights;

use anyhow::{Result, ensure};
use ceilnet_dynamics::MAX_DENSE_NEURONS;
use ceilnet_figures::{Chart, Series};
use ceilnet_parameters::{Kind, declare_parameters};
use serde::{Deserialize, Deserializer, Serialize};

use self::trial::ConvergenceCell;
pub use self::weights::WeightFunction;
use self::weights::{DISTRIBUTION_NAMES, WeightEnsemble};
use crate::study::check_network_size;
use crate::{Plan, Study, Table, points};

declare_parameters! {
    /// Measure how often random networks reach a fixed point, as a function of K.
    ///
    /// Each trial draws weights, thresholds and an initial state, and runs the asynchronous and
    /// the synchronous schedule from them. The defaults reproduce the paper's Figure 5.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub struct Convergence {
        /// Number of neurons in each network.
        pub neurons: usize = 100 => Kind::Integer, "N";
        /// Numbers of thresholds per neuron.
        pub k: Vec<usize> = (1..=10).collect() => Kind::List(&Kind::Integer);
        /// Range of the uniformly distributed thresholds: from -R to R, or from LOW to HIGH.
        #[serde(deserialize_with = "deserialize_range")]
        pub threshold_range: [f64; 2] = [-10.0, 10.0] => Kind::List(&Kind::Number), "R|LOW,HIGH";
        /// Growth of the thresholds' range with K: both bounds are multiplied by K to this power.
        pub threshold_exponent: f64 = 0.0 => Kind::Number, "E";
        /// Distribution of the weights. Each has mean 0 and variance ½.
        pub weights: String = "normal".into() => Kind::Choice(DISTRIBUTION_NAMES);
        /// A function that draws the weights instead. `weights` is then its name in the table.
        #[serde(skip)]
        pub weight_function: Option<WeightFunction> = None;
        /// Probability that a pair of neurons is connected. The weights of other pairs are 0.
        pub density: f64 = 1.0 => Kind::Number, "D";
        /// Self-coupling of every neuron: the diagonal of the weight matrix.
        pub diagonal: f64 = 0.0 => Kind::Number, "W";
        /// Asymmetry of the weights: 0 is symmetric, 1 makes the two weights of each pair
        /// independent, and 2 is antisymmetric.
        pub asymmetry: f64 = 0.0 => Kind::Number, "A";
        /// Maximum number of sweeps per run or, for `async_single`, of single-neuron updates.
        pub max_sweeps: usize = 1000 => Kind::Integer, "N";
        /// Number of random networks for each K.
        pub trials: usize = 1000 => Kind::Integer, "N";
        /// Seed of the random number generators.
        pub seed: u64 = 0 => Kind::Integer, "S";
    }
}

/// Reads `[low, high]`, or `[radius]` as `[-radius, radius]`.
fn deserialize_range<'de, D: Deserializer<'de>>(deserializer: D) -> Result<[f64; 2], D::Error> {
    match Vec::<f64>::deserialize(deserializer)?[..] {
        [radius] => Ok([-radius, radius]),
        [low, high] => Ok([low, high]),
        ref values => Err(serde::de::Error::invalid_length(values.len(), &"one or two numbers")),
    }
}

impl Study for Convergence {
    fn name(&self) -> &'static str {
        "convergence"
    }

    fn summary_columns(&self) -> Vec<&'static str> {
        vec!["k", "trials", "async", "async_single", "sync"]
    }

    fn plan(&self) -> Result<Plan<'_>> {
        check_network_size(&self.k, self.neurons, MAX_DENSE_NEURONS)?;
        let weights = WeightEnsemble::new(self)?;
        let create_cell = |&k: &usize| {
            let scale = libm::pow(k as f64, self.threshold_exponent);
            let threshold_range @ [low, high] = self.threshold_range.map(|bound| bound * scale);
            ensure!(
                low <= high && (high - low).is_finite(),
                "`threshold_range` must be finite with its lower bound first, got {low} to {high} \
                 at K = {k}"
            );
            Ok(ConvergenceCell { study: self, weights, k, threshold_range })
        };
        let cells = self.k.iter().map(create_cell).collect::<Result<Vec<_>>>()?;
        Plan::new(cells.into_iter(), self.trials, self.seed, |_| {})
    }

    fn chart(&self, table: &Table) -> Chart {
        let Self { neurons, trials, max_sweeps, .. } = self;
        let series = [
            (format!("asynchronous, {max_sweeps} sweeps"), "async"),
            (format!("asynchronous, {max_sweeps} single updates"), "async_single"),
            (format!("synchronous, {max_sweeps} steps"), "sync"),
        ]
        .map(|(name, column)| Series::measured(name, points(&table.rows, "k", column)));
        Chart {
            title: format!(
                "Convergence of random networks of {neurons} neurons ({trials} trials each, 95% intervals)"
            ),
            x_label: "thresholds per neuron, K".into(),
            y_label: "fraction of runs that reach a fixed point".into(),
            series: series.into(),
        }
    }
}
