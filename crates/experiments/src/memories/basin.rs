//! Basins of attraction: retrieval as a function of the corruption of the cue.

use anyhow::Result;
use ceilnet_figures::Chart;
use ceilnet_memory::{Corruption, NoiseModel, Rule, Schedule};
use ceilnet_parameters::{Kind, declare_parameters};
use ceilnet_training::rules::hebb::Hebb;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::crossings::{add_crossing_columns, build_series_against_k};
use super::retrieval::{
    PatternSource, RETRIEVAL_AXIS_LABEL, RetrievalCell, UserPatterns, build_retrieval_curves,
    create_random_sources, is_same_curve, select_k_values,
};
use crate::{Plan, RegisteredStudy, Row, Study, Table, UserInputs};

declare_parameters! {
    /// Measure the fraction of patterns retrieved, as a function of the noise in their cues.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub struct Basin {
        /// Storage rules: names that `ceilnet store --help` lists, optionally with a parameter, as
        /// in softmax:beta=4.
        pub rule: Vec<Rule> = vec![Hebb.into()] => Kind::List(&Kind::Text);
        /// Number of neurons in each network of random patterns.
        pub neurons: usize = 500 => Kind::Integer, "N";
        /// Numbers of thresholds per neuron. Binary rules run only at 1.
        pub k: Vec<usize> = vec![1] => Kind::List(&Kind::Integer);
        /// Number of random patterns per neuron, P/N.
        pub load: f64 = 0.05 => Kind::Number;
        /// Patterns to store instead of random ones.
        #[serde(skip)]
        pub patterns: Option<UserPatterns> = None;
        /// Noise model that corrupts each cue.
        pub noise: NoiseModel = NoiseModel::Flip => Kind::Choice(NoiseModel::VARIANTS);
        /// Amounts of noise: fractions of the values from 0 to 1 or, for Gaussian noise, standard
        /// deviations in levels.
        pub amounts: Vec<f64> = vec![0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]
            => Kind::List(&Kind::Number);
        /// Update schedule [default: each rule's default].
        pub schedule: Option<Schedule> = None => Kind::Choice(Schedule::VARIANTS);
        /// Number of recalls that share one set of random patterns. The confidence intervals
        /// account for their correlation.
        pub recalls_per_network: usize = 10 => Kind::Integer, "N";
        /// Number of recalls for each point.
        pub trials: usize = 200 => Kind::Integer, "N";
        /// Seed of the random number generators.
        pub seed: u64 = 0 => Kind::Integer, "S";
    }
}

impl RegisteredStudy for Basin {
    const EXAMPLES: &[&str] = &[
        "ceilnet study basin --rule hebb,projection --load 0.1 -o results",
        "ceilnet study basin photos/ --rule projection --noise gaussian --amounts 50,100,200 -o results",
    ];
    const REPLACED_BY_PATTERNS: Option<&[&str]> = Some(&["neurons", "k", "load"]);

    fn set_user_inputs(&mut self, inputs: UserInputs) {
        if let Some(rules) = inputs.rules {
            self.rule = rules;
        }
        self.patterns = inputs.patterns;
    }
}

impl Study for Basin {
    fn name(&self) -> &'static str {
        "basin"
    }

    fn summary_columns(&self) -> Vec<&'static str> {
        vec!["rule", "k", "amount", "retrieved", "exact", "radius"]
    }

    fn plan(&self) -> Result<Plan<'_>> {
        let mut cells = Vec::new();
        for rule in &self.rule {
            let sources = match &self.patterns {
                Some(patterns) => vec![PatternSource::from_user_patterns(patterns)],
                None => create_random_sources(
                    self.neurons,
                    &select_k_values(rule, &self.k),
                    &[self.load],
                )?,
            };
            for source in sources {
                for &amount in &self.amounts {
                    cells.push(RetrievalCell::new(
                        rule,
                        source.clone(),
                        Some(Corruption::new(self.noise, amount)?),
                        self.schedule,
                        self.recalls_per_network,
                    )?);
                }
            }
        }
        Plan::new(cells.into_iter(), self.trials, self.seed, add_radius_columns)
    }

    fn chart(&self, table: &Table) -> Chart {
        Chart {
            title: format!("Basins of {} (95% intervals)", describe_memory(table)),
            x_label: self.describe_noise(),
            y_label: RETRIEVAL_AXIS_LABEL.into(),
            series: build_retrieval_curves(table, "amount").map(|(_, curve)| curve).collect(),
        }
    }

    fn build_additional_charts(&self, table: &Table) -> Vec<(String, Chart)> {
        if self.k.len() <= 1 || self.patterns.is_some() {
            return Vec::new();
        }
        let explain_missing_radius = |_: &[Row], is_above_half| match is_above_half {
            true => "at least half are retrieved at the most noise. Add higher `amounts`".into(),
            false => "fewer than half are retrieved at every amount. Add lower `amounts`".into(),
        };
        let chart = Chart {
            title: format!("Basin radius: where half are retrieved, of {}", describe_memory(table)),
            x_label: "thresholds per neuron, K".into(),
            y_label: self.describe_noise(),
            series: build_series_against_k(table, "radius", explain_missing_radius),
        };
        vec![("radius".into(), chart)]
    }
}

impl Basin {
    /// Returns the axis label of an amount of noise.
    fn describe_noise(&self) -> String {
        let is_gaussian = self.noise == NoiseModel::Gaussian;
        let unit = if is_gaussian { "σ in levels" } else { "fraction of the values" };
        format!("{} noise, {unit}", self.noise)
    }
}

fn describe_memory(table: &Table) -> String {
    let [pattern_count, neuron_count] = ["patterns", "neurons"]
        .map(|column| table.numbers(column).first().copied().unwrap_or_default());
    format!("{pattern_count} patterns in {neuron_count} neurons")
}

/// Adds `radius`, the amount of noise at which a curve's retrieved fraction first falls below ½.
fn add_radius_columns(table: &mut Table) {
    for rows in table.rows.chunk_by_mut(is_same_curve) {
        add_crossing_columns(rows, "amount", "radius", 1.0);
    }
}
