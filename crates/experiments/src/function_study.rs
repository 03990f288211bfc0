//! A study that a trial function and a grid of parameters define at run time.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use ceilnet_compute::SeededRng;
use ceilnet_figures::{Chart, Point, Series};
use serde_json::{Value, json};

use crate::study::NS_PER_TASK;
use crate::sweep::build_sweep;
use crate::table::find_estimate_of_bound;
use crate::{
    Cell, CellCost, ConfiguredStudy, Dimension, Group, Observation, Plan, Row, Study, Table, Tally,
    points,
};

/// The limit of a number's magnitude, below which sums of squares cannot overflow.
const MAX_MAGNITUDE: f64 = 1e140;
/// The parameters of the study itself, which follow the grid's in a sweep.
const RESERVED_NAMES: [&str; 2] = ["trials", "seed"];

/// One trial's observations, each with the name of its measure.
pub type Observations = Vec<(String, Observation)>;
type RunTrial = dyn Fn(&mut SeededRng, &[usize]) -> Result<Observations> + Send + Sync;

/// The definition of a study whose trial is a function. Each measure becomes a column with its
/// confidence interval, and a chart.
///
/// ```
/// use ceilnet_experiments::{Dimension, FunctionStudy, Observation};
/// use rand::RngExt;
///
/// let grid = vec![Dimension { name: "p".into(), values: vec![0.0.into(), 1.0.into()] }];
/// let definition = FunctionStudy { name: "coin".into(), grid, trials: vec![50], seeds: vec![0] };
/// let configured = definition.configure(|rng, indices| {
///     Ok(vec![("heads".into(), Observation::Boolean(rng.random_bool([0.0, 1.0][indices[0]])))])
/// })?;
/// assert_eq!(configured.study.run()?.numbers("heads"), [0.0, 1.0]);
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct FunctionStudy {
    /// The stem of the study's file names.
    pub name: String,
    /// The parameters. Each combination of their values is a cell.
    pub grid: Vec<Dimension>,
    /// The number of trials per cell, or several numbers to sweep over.
    pub trials: Vec<usize>,
    /// The seed of the random number generators, or several to sweep over.
    pub seeds: Vec<u64>,
}

impl FunctionStudy {
    /// Creates the study. `run_trial` receives a trial's generator, and the index of its cell's
    /// value in each dimension of the grid.
    ///
    /// # Errors
    /// If a list of values is empty or repeats one, the grid has more than
    /// [`MAX_CELLS`](crate::MAX_CELLS) cells, or a parameter's name is that of another column.
    pub fn configure(
        self,
        run_trial: impl Fn(&mut SeededRng, &[usize]) -> Result<Observations> + Send + Sync + 'static,
    ) -> Result<ConfiguredStudy> {
        let Self { name, grid, trials, seeds } = self;
        let names = || grid.iter().map(|dimension| dimension.name.as_str()).chain(RESERVED_NAMES);
        for (index, name) in names().enumerate().take(grid.len()) {
            ensure!(
                !names().skip(index + 1).any(|other| is_conflicting(name, other)),
                "the parameter `{name}` conflicts with the name of another column: rename it"
            );
        }
        let trial_values = trials.iter().map(|&count| count.into()).collect();
        let seed_values = seeds.iter().map(|&seed| seed.into()).collect();
        let mut dimensions = grid.clone();
        for (name, values) in RESERVED_NAMES.into_iter().zip([trial_values, seed_values]) {
            dimensions.push(Dimension { name: name.into(), values });
        }
        let run_trial: Arc<RunTrial> = Arc::new(run_trial);
        let study = build_sweep(&dimensions, |indices| {
            let (value_indices, reserved_indices) = indices.split_at(grid.len());
            let values = grid.iter().zip(value_indices);
            Ok(FunctionCell {
                parameters: values
                    .map(|(one, &i)| (one.name.clone(), one.values[i].clone()))
                    .collect(),
                value_indices: value_indices.into(),
                trial_count: trials[reserved_indices[0]],
                seed: seeds[reserved_indices[1]],
                run_trial: run_trial.clone(),
            })
        })?;
        let to_entry = |Dimension { name, mut values }| {
            (name, if values.len() == 1 { values.remove(0) } else { Value::Array(values) })
        };
        Ok(ConfiguredStudy {
            name,
            study,
            parameters: dimensions.into_iter().map(to_entry).collect(),
        })
    }
}

/// Returns whether the columns `a` and `b` are the same, or one would be a bound of the other.
fn is_conflicting(a: &str, b: &str) -> bool {
    a == b || find_estimate_of_bound(a) == Some(b) || find_estimate_of_bound(b) == Some(a)
}

/// One cell, which is also a study of its own, so that the grid is an ordinary sweep.
#[derive(Clone)]
struct FunctionCell {
    parameters: Row,
    value_indices: Vec<usize>,
    trial_count: usize,
    seed: u64,
    run_trial: Arc<RunTrial>,
}

impl FunctionCell {
    fn list_measures<'a>(&self, table: &'a Table) -> impl Iterator<Item = &'a str> {
        let is_measure = |column: &&str| {
            !self.parameters.contains_key(*column) && !RESERVED_NAMES.contains(column)
        };
        table.list_main_columns().into_iter().filter(is_measure)
    }
}

fn build_measure_chart(table: &Table, measure: &str) -> Chart {
    let estimates = points(&table.rows, "trials", measure);
    let estimates = estimates.into_iter().map(|point| Point { x: 1.0, ..point }).collect();
    Chart {
        title: format!("Mean of {measure} (95% intervals)"),
        x_label: String::new(),
        y_label: measure.into(),
        series: vec![Series::measured("", estimates)],
    }
}

impl Study for FunctionCell {
    fn name(&self) -> &'static str {
        "function"
    }

    fn summary_columns(&self) -> Vec<&str> {
        Vec::new()
    }

    fn plan(&self) -> Result<Plan<'_>> {
        Plan::new([self.clone()].into_iter(), self.trial_count, self.seed, |_| {})
    }

    fn chart(&self, table: &Table) -> Chart {
        build_measure_chart(table, &self.get_chart_name(table))
    }

    fn get_chart_name(&self, table: &Table) -> String {
        self.list_measures(table).next().unwrap_or_default().into()
    }

    fn build_additional_charts(&self, table: &Table) -> Vec<(String, Chart)> {
        let measures = self.list_measures(table).skip(1);
        measures.map(|measure| (measure.into(), build_measure_chart(table, measure))).collect()
    }
}

impl Cell for FunctionCell {
    fn parameters(&self) -> Row {
        self.parameters.clone()
    }

    /// Sorts the names and writes 1.0 as 1, so that the way a grid is written changes no result.
    fn seed_parameters(&self) -> Row {
        let mut parameters = self.parameters();
        parameters.sort_keys();
        for value in parameters.values_mut().filter(|value| value.is_f64()) {
            let number = value.as_f64().unwrap_or_default();
            if number.fract() == 0.0 && number.abs() < 1e15 {
                *value = json!(number as i64);
            }
        }
        parameters
    }

    /// A trial's duration is unknown, so it is assumed to be worth a task of its own.
    fn cost(&self) -> CellCost {
        CellCost { trials_per_group: 1, duration_ns: NS_PER_TASK, memory_bytes: 0 }
    }

    fn run(&self, group: &Group, tally: &mut Tally) -> Result<()> {
        let trial = group.trials.start;
        let format_context = || format!("trial {trial} of the cell {}", json!(self.parameters));
        let observations =
            (self.run_trial)(&mut group.create_trial_rng(trial), &self.value_indices)
                .map_err(|error| error.context(format_context()))?;
        for (index, (measure, observation)) in observations.iter().enumerate() {
            let earlier_measures = observations[..index].iter().map(|(name, _)| name);
            let names = self.parameters.keys().chain(earlier_measures).map(String::as_str);
            if let Some(other) =
                names.chain(RESERVED_NAMES).find(|name| is_conflicting(name, measure))
            {
                bail!("the measure `{measure}` conflicts with the column `{other}`: rename it");
            }
            if let Observation::Number(value) = observation {
                ensure!(
                    value.abs() < MAX_MAGNITUDE,
                    "the measure `{measure}` must be finite and below {MAX_MAGNITUDE:e} in \
                     magnitude, got {value:e} in {}: omit it where it is undefined",
                    format_context()
                );
            }
            tally.add_observation(measure, *observation);
        }
        Ok(())
    }

    fn report(&self, tally: &Tally, row: &mut Row) {
        tally.report_samples(row);
    }
}
