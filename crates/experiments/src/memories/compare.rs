//! A paired comparison of storage rules: every rule gets the same patterns and the same cues
//! (common random numbers).

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use ceilnet_compute::stream;
use ceilnet_figures::{Chart, Series};
use ceilnet_memory::{Corruption, Level, Memory, NoiseModel, Rule, Shape};
use ceilnet_parameters::{Kind, declare_parameters};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::VariantNames;

use super::retrieval::{
    MAX_NEURONS, RecallTrials, TrainingCache, UserPatterns, format_source, get_rule_name,
    report_retrieval, store_patterns,
};
use super::sample_levels;
use crate::study::check_network_size;
use crate::{
    Cell, CellCost, Group, Plan, RegisteredStudy, Row, Study, Table, Tally, UserInputs, points, row,
};

/// The columns that describe a memory's size and speed.
const RESOURCE_COLUMNS: [&str; 4] =
    ["network_neurons", "numbers", "train_seconds", "recall_seconds"];

declare_parameters! {
    /// Compare storage rules on the same patterns and the same cues.
    ///
    /// For each count P, every rule stores the first P patterns, and a trial recalls one of them
    /// from a corrupted cue.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub struct Compare {
        /// Storage rules: names that `ceilnet store --help` lists, optionally with a parameter, as
        /// in softmax:beta=4.
        pub rule: Vec<Rule> = list_default_rules() => Kind::List(&Kind::Text);
        /// Number of values in each random pattern.
        pub neurons: usize = 300 => Kind::Integer, "N";
        /// Highest level of the random patterns [default: 15, or 1 if any rule is binary].
        pub k: Option<usize> = None => Kind::Integer;
        /// Patterns to store instead of random ones.
        #[serde(skip)]
        pub patterns: Option<UserPatterns> = None;
        /// Numbers of patterns to store [default: five, doubling up to all the patterns, or to N/2
        /// random ones].
        pub counts: Vec<usize> = Vec::new() => Kind::List(&Kind::Integer);
        /// Noise model that corrupts each cue.
        pub noise: NoiseModel = NoiseModel::Random => Kind::Choice(NoiseModel::VARIANTS);
        /// Amounts of noise: fractions of the values or, for Gaussian noise, standard deviations in
        /// levels [default: 0.1, 0.2 and 0.4, times K for Gaussian noise].
        pub amounts: Vec<f64> = Vec::new() => Kind::List(&Kind::Number);
        /// Number of recalls for each point.
        pub trials: usize = 30 => Kind::Integer, "N";
        /// Seed of the random number generators.
        pub seed: u64 = 0 => Kind::Integer, "S";
    }
}

fn list_default_rules() -> Vec<Rule> {
    let names = ["guided", "projection", "complex", "quaternion"];
    names.map(|name| name.parse().expect("the rule is built in")).into()
}

impl RegisteredStudy for Compare {
    const EXAMPLES: &[&str] = &[
        "ceilnet study compare photos/ --rule guided,complex,quaternion --noise gaussian -o results",
    ];
    const REPLACED_BY_PATTERNS: Option<&[&str]> = Some(&["neurons", "k"]);

    fn set_user_inputs(&mut self, inputs: UserInputs) {
        if let Some(rules) = inputs.rules {
            self.rule = rules;
        }
        self.patterns = inputs.patterns;
    }
}

impl Study for Compare {
    fn name(&self) -> &'static str {
        "compare"
    }

    fn summary_columns(&self) -> Vec<&'static str> {
        [["rule", "patterns", "amount", "exact"], RESOURCE_COLUMNS].concat()
    }

    fn plan(&self) -> Result<Plan<'_>> {
        let (shape, k, max_count) = match &self.patterns {
            Some(patterns) => (patterns.shape, patterns.resolution, patterns.pattern_count()),
            None => {
                let default_k = if self.rule.iter().all(Rule::is_multilevel) { 15 } else { 1 };
                let k = self.k.unwrap_or(default_k);
                check_network_size(&[k], self.neurons, MAX_NEURONS)?;
                (Shape::Flat(self.neurons), k as Level, self.neurons / 2)
            }
        };
        let default_counts = [16, 8, 4, 2, 1].map(|divisor| max_count.div_ceil(divisor));
        let mut counts =
            if self.counts.is_empty() { default_counts.into() } else { self.counts.clone() };
        counts.dedup();
        let unit = if self.noise == NoiseModel::Gaussian { k.into() } else { 1.0 };
        let default_amounts = [1.0, 2.0, 4.0].map(|tenths| tenths * unit / 10.0);
        let amounts = if self.amounts.is_empty() { &default_amounts[..] } else { &self.amounts };
        let checksum = self.patterns.as_ref().map(UserPatterns::checksum);
        let mut cells = Vec::new();
        for rule in &self.rule {
            for &pattern_count in &counts {
                ensure!(pattern_count > 0, "`counts` must be at least 1, got 0");
                ensure!(
                    self.patterns.is_none() || pattern_count <= max_count,
                    "`counts` must be at most the number of patterns, {max_count}, got {pattern_count}"
                );
                ceilnet_memory::check_size(
                    &[pattern_count, shape.neuron_count()],
                    &Default::default(),
                )?;
                rule.check_capacity(pattern_count, shape.neuron_count(), k)?;
                let cache = Arc::default();
                for &amount in amounts {
                    cells.push(ComparisonCell {
                        study: self,
                        rule,
                        shape,
                        k,
                        pattern_count,
                        checksum,
                        corruption: Corruption::new(self.noise, amount)?,
                        cache: Arc::clone(&cache),
                    });
                }
            }
        }
        Plan::new(cells.into_iter(), self.trials, self.seed, |_| {})
    }

    fn chart(&self, table: &Table) -> Chart {
        let amount = find_median(table, "amount");
        build_exact_recall_chart(
            &table.select_rows("amount", amount),
            format!("Exact recall after {} noise of {amount} (95% intervals)", self.noise),
            "patterns",
            "patterns stored".into(),
        )
    }

    fn build_additional_charts(&self, table: &Table) -> Vec<(String, Chart)> {
        let pattern_count = find_median(table, "patterns");
        let chart = build_exact_recall_chart(
            &table.select_rows("patterns", pattern_count),
            format!("Exact recall among {pattern_count} patterns (95% intervals)"),
            "amount",
            format!("{} noise", self.noise),
        );
        vec![("damage".into(), chart)]
    }
}

/// Returns the upper median of `column`, which is always one of its values, or 0 without rows.
fn find_median(table: &Table, column: &str) -> f64 {
    let mut values = table.numbers(column);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or_default()
}

/// Plots the fraction of exact recalls in `rows` against `x_column`, with a series per rule.
fn build_exact_recall_chart(rows: &[Row], title: String, x_column: &str, x_label: String) -> Chart {
    let build_series =
        |rows: &[Row]| Series::measured(get_rule_name(&rows[0]), points(rows, x_column, "exact"));
    let series = rows.chunk_by(|a, b| a["rule"] == b["rule"]).map(build_series).collect();
    Chart { title, x_label, y_label: "fraction recalled exactly".into(), series }
}

/// One rule, at one number of patterns and one amount of noise.
struct ComparisonCell<'a> {
    study: &'a Compare,
    rule: &'a Rule,
    shape: Shape,
    k: Level,
    pattern_count: usize,
    /// The checksum of the user's patterns, or `None` for random ones.
    checksum: Option<u64>,
    corruption: Corruption,
    /// The memory and its training time in seconds, shared by the cells of all amounts of noise.
    cache: Arc<TrainingCache<(Memory, f64)>>,
}

impl ComparisonCell<'_> {
    fn train_memory(&self) -> Result<(Memory, f64), ceilnet_memory::Error> {
        let value_count = self.pattern_count * self.shape.neuron_count();
        let levels = match &self.study.patterns {
            Some(patterns) => patterns.levels[..value_count].to_vec(),
            None => sample_levels(value_count, self.k, &mut stream(self.study.seed, 0, 0)),
        };
        let start_time = Instant::now();
        let memory = store_patterns(self.rule, &levels, self.shape, self.k)?;
        memory.train()?;
        Ok((memory, start_time.elapsed().as_secs_f64()))
    }
}

impl Cell for ComparisonCell<'_> {
    fn parameters(&self) -> Row {
        let mut parameters = row(json!({"rule": self.rule}));
        parameters.extend(self.seed_parameters());
        parameters
    }

    /// Omits the rule, so that every rule gets the same cues.
    fn seed_parameters(&self) -> Row {
        row(json!({
            "k": self.k, "neurons": self.shape.neuron_count(), "patterns": self.pattern_count,
            "source": format_source(self.checksum),
            "noise": self.corruption.noise_model().to_string(), "amount": self.corruption.amount(),
        }))
    }

    fn cost(&self) -> CellCost {
        let neuron_count = self.shape.neuron_count();
        CellCost {
            trials_per_group: 1,
            duration_ns: neuron_count * (50 + self.pattern_count),
            memory_bytes: self.rule.estimate_bytes(self.pattern_count, neuron_count, self.k),
        }
    }

    fn run(&self, group: &Group, tally: &mut Tally) -> Result<()> {
        let (memory, train_seconds) = &*self.cache.get_or_train(|| self.train_memory())?;
        let trials = RecallTrials {
            pattern_indices: vec![group.network_rng().random_range(0..self.pattern_count)],
            corruption: Some(self.corruption),
            schedule: self.rule.schedule(),
            seed: 0,
        };
        let start_time = Instant::now();
        trials.run_recalls(memory, group, tally)?;
        let recall_seconds = start_time.elapsed().as_secs_f64();
        // The modern rule has no network: it stores the patterns themselves.
        let (neuron_count, parameter_count) = memory
            .model()?
            .map_or((self.shape.neuron_count(), memory.levels().len()), |model| model.size());
        let values = [neuron_count as f64, parameter_count as f64, *train_seconds, recall_seconds];
        for (column, value) in RESOURCE_COLUMNS.into_iter().zip(values) {
            tally.add(column, [value]);
        }
        Ok(())
    }

    fn report(&self, tally: &Tally, row: &mut Row) {
        report_retrieval(tally, row);
        for column in RESOURCE_COLUMNS {
            let mean = tally.compute_mean(column).unwrap_or_default();
            let value = if column.ends_with("seconds") {
                // Times are rounded to two significant digits.
                json!(format!("{mean:.1e}").parse::<f64>().ok())
            } else {
                json!(mean.round() as u64)
            };
            row.insert(column.into(), value);
        }
    }
}
