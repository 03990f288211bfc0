//! Storage capacity: retrieval of random patterns as a function of the load P/N.

use anyhow::Result;
use ceilnet_figures::{Chart, Point, Series};
use ceilnet_memory::{Corruption, Rule, Schedule};
use ceilnet_parameters::{Kind, declare_parameters};
use ceilnet_training::rules::hebb::Hebb;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::VariantNames;

use super::crossings::{add_crossing_columns, build_series_against_k};
use super::retrieval::{
    RETRIEVAL_AXIS_LABEL, RetrievalCell, build_retrieval_curves, create_random_sources,
    is_same_curve, select_k_values,
};
use crate::table::get_number;
use crate::tally::round_estimate;
use crate::{Plan, RegisteredStudy, Row, Study, Table, UserInputs};

/// The critical load P/N of a binary Hebbian network as N → ∞ (Amit, Gutfreund and Sompolinsky,
/// 1985), as quoted in <https://zbmath.org/0842.68063>.
const HEBBIAN_CAPACITY: f64 = 0.138;
const PILOT_TRIALS: usize = 10;

declare_parameters! {
    /// Measure the fraction of random patterns retrieved, as a function of the load P/N.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub struct Capacity {
        /// Storage rules: names that `ceilnet store --help` lists, optionally with a parameter, as
        /// in softmax:beta=4.
        pub rule: Vec<Rule> = vec![Hebb.into()] => Kind::List(&Kind::Text);
        /// Number of neurons in each network.
        pub neurons: usize = 1000 => Kind::Integer, "N";
        /// Numbers of thresholds per neuron. Binary rules run only at 1.
        pub k: Vec<usize> = vec![1] => Kind::List(&Kind::Integer);
        /// Numbers of patterns per neuron [default: 0.08 to 0.24 if K is only 1, otherwise chosen
        /// by a pilot run for each curve].
        pub loads: Vec<f64> = Vec::new() => Kind::List(&Kind::Number);
        /// Noise that corrupts each cue, such as flip:0.1. Without it, each run starts at the
        /// stored pattern.
        pub noise: Option<Corruption> = None => Kind::Text, "KIND:AMOUNT";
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

impl RegisteredStudy for Capacity {
    const EXAMPLES: &[&str] = &[
        "ceilnet study capacity --rule hebb --neurons 1000 --loads 0.1,0.14,0.18,0.22 -o results",
    ];

    fn set_user_inputs(&mut self, inputs: UserInputs) {
        if let Some(rules) = inputs.rules {
            self.rule = rules;
        }
    }
}

impl Study for Capacity {
    fn name(&self) -> &'static str {
        "capacity"
    }

    fn summary_columns(&self) -> Vec<&'static str> {
        vec!["rule", "k", "load", "retrieved", "exact", "half_load"]
    }

    fn plan(&self) -> Result<Plan<'_>> {
        self.plan_from_pilot(&self.run_pilot()?)
    }

    /// Returns the list of loads of each curve.
    fn run_pilot(&self) -> Result<Value> {
        self.list_curves().map(|(rule, k)| Ok(Value::from(self.choose_loads(rule, k)?))).collect()
    }

    fn plan_from_pilot(&self, pilot: &Value) -> Result<Plan<'_>> {
        let Self { noise, schedule, recalls_per_network, .. } = *self;
        let mut cells = Vec::new();
        for (index, (rule, k)) in self.list_curves().enumerate() {
            let loads = Vec::<f64>::deserialize(&pilot[index])?;
            for source in create_random_sources(self.neurons, &[k], &loads)? {
                cells.push(RetrievalCell::new(rule, source, noise, schedule, recalls_per_network)?);
            }
        }
        Plan::new(cells.into_iter(), self.trials, self.seed, add_capacity_columns)
    }

    fn chart(&self, table: &Table) -> Chart {
        let mut series = Vec::new();
        for (first_row, curve) in build_retrieval_curves(table, "load") {
            series.push(curve);
            if first_row["rule"] == "hebb" && first_row["k"] == 1 {
                let step = [1.0, 0.0].map(|fraction| Point::exact(HEBBIAN_CAPACITY, fraction));
                series.push(Series::theory("theory as N → ∞: 0.138", step.into()));
            }
        }
        let cue = self.noise.map_or("the pattern".into(), |corruption| corruption.to_string());
        Chart {
            title: format!(
                "Capacity of {} neurons, starting from {cue} (95% intervals)",
                self.neurons
            ),
            x_label: "load, patterns per neuron".into(),
            y_label: RETRIEVAL_AXIS_LABEL.into(),
            series,
        }
    }

    fn build_additional_charts(&self, table: &Table) -> Vec<(String, Chart)> {
        if self.k.len() <= 1 {
            return Vec::new();
        }
        let build_chart = |column, y_label: &str| Chart {
            title: format!(
                "Capacity against K: where half are retrieved, in {} neurons",
                self.neurons
            ),
            x_label: "thresholds per neuron, K".into(),
            y_label: y_label.into(),
            series: build_series_against_k(table, column, explain_missing_capacity),
        };
        vec![
            ("patterns".into(), build_chart("half_load", "patterns per neuron")),
            ("bits".into(), build_chart("bits_per_weight", "bits per weight")),
        ]
    }
}

impl Capacity {
    /// Returns the rule and the K of each curve.
    fn list_curves(&self) -> impl Iterator<Item = (&Rule, usize)> {
        let pair_with_k = |rule| select_k_values(rule, &self.k).into_iter().map(move |k| (rule, k));
        self.rule.iter().flat_map(pair_with_k)
    }

    /// Returns the loads at which to measure `rule` with `k` thresholds.
    ///
    /// Capacity varies a hundredfold with K, so by default a pilot run doubles the number of
    /// patterns until fewer than half are retrieved, and the loads are spread around that number.
    fn choose_loads(&self, rule: &Rule, k: usize) -> Result<Vec<f64>> {
        if !self.loads.is_empty() {
            // JSON has no infinity or NaN, so they are rejected before the loads are converted.
            create_random_sources(self.neurons, &[k], &self.loads)?;
            return Ok(self.loads.clone());
        } else if self.k == [1] {
            return Ok((4..=12).map(|step| f64::from(step) / 50.0).collect());
        }
        let measure_retrieval = |load| {
            let pilot = Self {
                rule: vec![rule.clone()],
                k: vec![k],
                loads: vec![load],
                trials: PILOT_TRIALS,
                ..self.clone()
            };
            anyhow::Ok(pilot.run()?.numbers("retrieved")[0])
        };
        let (n, mut pattern_count) = (self.neurons as f64, 2.0);
        while pattern_count < 2.0 * n && measure_retrieval(pattern_count / n)? >= 0.5 {
            pattern_count *= 2.0;
        }
        let mut pattern_counts = [0.25, 0.4, 0.5, 0.62, 0.75, 0.87, 1.0, 1.5]
            .map(|factor: f64| (factor * pattern_count).ceil())
            .to_vec();
        pattern_counts.dedup();
        Ok(pattern_counts.into_iter().map(|count| round_estimate(count / n)).collect())
    }
}

/// Adds `half_load`, the load at which a curve's retrieved fraction first falls below ½, and the
/// `bits_per_weight` at that load.
fn add_capacity_columns(table: &mut Table) {
    for rows in table.rows.chunk_by_mut(is_same_curve) {
        let (n, level_count) = (get_number(&rows[0], "neurons"), get_number(&rows[0], "k") + 1.0);
        // P patterns of N log₂(K + 1) bits are stored in N(N - 1)/2 weights.
        let bits_per_unit_load = 2.0 * libm::log2(level_count) * n / (n - 1.0);
        add_crossing_columns(rows, "load", "half_load", 1.0);
        add_crossing_columns(rows, "load", "bits_per_weight", bits_per_unit_load);
    }
}

/// States why the curve of `rows` has no `half_load`.
fn explain_missing_capacity(rows: &[Row], is_above_half: bool) -> String {
    let is_trivial = |row: &Row| row["amount"] == 0.0 && row["exact"] == 1.0;
    let reason = if rows.iter().all(is_trivial) {
        "without noise, every stored pattern is a fixed point at every load. Set `noise`, such as \
         random:0.2"
    } else if is_above_half {
        "at least half are retrieved at the highest load. Add higher `loads`"
    } else {
        "fewer than half are retrieved at every load. Add lower `loads`"
    };
    reason.into()
}
