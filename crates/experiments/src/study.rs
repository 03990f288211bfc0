//! The parameter sweep runner.
//!
//! A [`Study`] is a grid of [`Cell`]s, and each cell runs the same number of Monte Carlo trials. A
//! [`Plan`] divides the trials into tasks. Every random number generator is keyed by the seed, the
//! cell's parameters and a trial index, and the tasks' tallies are merged in task order, so the
//! result does not depend on where or when a task runs.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Result, anyhow, bail, ensure};
use ceilnet_compute::{SeededRng, checkpoint, stream, thread_count, try_parallel_map};
use ceilnet_figures::Chart;
use serde_json::Value;

use crate::{Row, Table, Tally};

/// The maximum number of trials per cell.
pub const MAX_TRIALS: usize = 1_000_000_000;
/// The maximum number of cells in a grid.
pub const MAX_CELLS: usize = 10_000;

/// The memory budget of all networks that are in use at the same time.
const MAX_BYTES: usize = 8 << 30;
/// Increment this when a cell's row changes, so that a study does not resume from stale rows.
const ROW_FORMAT_VERSION: usize = 2;
const MAX_TASKS_PER_CELL: usize = 512;
/// The target duration of a task, in nanoseconds.
pub(crate) const NS_PER_TASK: usize = 500_000;

/// A parameter sweep: a grid of cells to measure, and the charts of the result.
pub trait Study: Sync {
    /// Returns the name of the study's subcommand and output files.
    fn name(&self) -> &'static str;

    /// Returns the names of the columns that a printed summary shows, or none to show all.
    fn summary_columns(&self) -> Vec<&str>;

    /// Validates the parameters, and divides the trials into tasks.
    ///
    /// # Errors
    /// If a parameter is out of range, or a cell would exceed the memory budget.
    fn plan(&self) -> Result<Plan<'_>>;

    /// Runs any preliminary trials that choose the grid. The default runs none.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    fn run_pilot(&self) -> Result<Value> {
        Ok(Value::Null)
    }

    /// Returns the same plan as [`plan`](Self::plan), from the result of
    /// [`run_pilot`](Self::run_pilot), so that the processes of a distributed run share one pilot.
    ///
    /// # Errors
    /// As for [`plan`](Self::plan).
    fn plan_from_pilot(&self, _pilot: &Value) -> Result<Plan<'_>> {
        self.plan()
    }

    /// Builds the main chart of `table`, which is this study's result.
    fn chart(&self, table: &Table) -> Chart;

    /// Returns the name of the main chart of `table`: by default, the study's name.
    fn get_chart_name(&self, _table: &Table) -> String {
        self.name().into()
    }

    /// Builds any other charts of `table`, each with a name, which is the suffix of its file name.
    fn build_additional_charts(&self, _table: &Table) -> Vec<(String, Chart)> {
        Vec::new()
    }

    /// Runs every cell in parallel, and returns one row per cell.
    ///
    /// # Errors
    /// As for [`plan`](Self::plan) and [`Plan::resume`].
    fn run(&self) -> Result<Table> {
        self.plan()?.resume(&HashMap::new(), |_, _| Ok(()))
    }
}

/// One parameter combination of a study. Its trials run in groups that share a network.
pub trait Cell: Sync {
    /// Returns every parameter that the result depends on, except the seed and the trial count.
    /// These are the first columns of the cell's row.
    fn parameters(&self) -> Row;

    /// Returns the parameters that key the cell's random number generators: by default, all of
    /// them. Cells with equal seed parameters get common random numbers.
    ///
    /// The key is a hash of their JSON text, so renaming or reordering them changes every result.
    fn seed_parameters(&self) -> Row {
        self.parameters()
    }

    /// Returns the size of a group of trials, and its estimated time and memory.
    fn cost(&self) -> CellCost {
        CellCost { trials_per_group: 1, duration_ns: 100_000, memory_bytes: 0 }
    }

    /// Runs the trials of `group`, and adds their measurements to `tally`.
    ///
    /// # Errors
    /// If a trial cannot be run. The error ends the study.
    fn run(&self, group: &Group, tally: &mut Tally) -> Result<()>;

    /// Appends the result columns to `row`, from the `tally` of all the cell's trials.
    fn report(&self, tally: &Tally, row: &mut Row);
}

/// The size and the estimated cost of one group of a cell's trials.
#[derive(Clone, Copy, Debug)]
pub struct CellCost {
    /// The number of trials that share a network. It must be at least 1.
    pub trials_per_group: usize,
    /// The estimated run time of a group, in nanoseconds, which sets the size of tasks.
    pub duration_ns: usize,
    /// The estimated peak memory of a group, in bytes, which limits the number of concurrent tasks.
    pub memory_bytes: usize,
}

/// Consecutive trials of one cell that share a network, and their random number generators.
#[derive(Debug)]
pub struct Group {
    /// The indices of the trials within the cell.
    pub trials: Range<usize>,
    seed: u64,
    cell_hash: u64,
}

impl Group {
    /// Creates the generator for the data that the group's trials share, such as the weights.
    pub fn network_rng(&self) -> SeededRng {
        stream(self.seed, self.cell_hash, self.trials.start as u64)
    }

    /// Creates the generator of the trial with index `trial`, which is independent of
    /// [`network_rng`](Self::network_rng).
    pub fn create_trial_rng(&self, trial: usize) -> SeededRng {
        stream(self.seed, !self.cell_hash, trial as u64)
    }

    /// Splits the group into groups of one trial, for a cell whose trials share no network.
    pub(crate) fn split_into_trials(&self) -> impl Iterator<Item = Self> {
        self.trials.clone().map(|trial| Self { trials: trial..trial + 1, ..*self })
    }
}

/// One or more consecutive groups of a cell's trials: the unit of scheduling.
struct Task {
    cell_index: usize,
    trials: Range<usize>,
}

/// A cell, with the settings that may differ between the cells of a parameter sweep.
struct PlannedCell<'a> {
    cell: Box<dyn Cell + 'a>,
    /// The cell's parameters, and the values of any swept ones.
    parameters: Row,
    trial_count: usize,
    seed: u64,
}

/// Consecutive cells whose rows are postprocessed together.
struct Section {
    cell_count: usize,
    postprocess: fn(&mut Table),
}

/// A study divided into numbered tasks, which can run in any process and in any order with the
/// same result.
#[derive(Default)]
pub struct Plan<'a> {
    cells: Vec<PlannedCell<'a>>,
    /// Sorted by cell index, then by trial index.
    tasks: Vec<Task>,
    sections: Vec<Section>,
}

impl<'a> Plan<'a> {
    /// Plans `trial_count` trials for each of `cells`, with generators keyed by `seed`.
    /// `postprocess` is called on the final table, to add columns that depend on several rows.
    ///
    /// # Errors
    /// If `trial_count` is not in 1..=[`MAX_TRIALS`], the number of cells is not in
    /// 1..=[`MAX_CELLS`], or a cell needs more memory than 8 GiB or than can be allocated.
    pub fn new(
        cells: impl Iterator<Item = impl Cell + 'a>,
        trial_count: usize,
        seed: u64,
        postprocess: fn(&mut Table),
    ) -> Result<Self> {
        let cells = cells.take(MAX_CELLS + 1).map(|cell| PlannedCell {
            parameters: cell.parameters(),
            cell: Box::new(cell),
            trial_count,
            seed,
        });
        let cells: Vec<PlannedCell> = cells.collect();
        ensure!(
            (1..=MAX_TRIALS).contains(&trial_count),
            "`trials` must be from 1 to {MAX_TRIALS}, got {trial_count}"
        );
        check_cell_count(cells.len())?;
        let mut tasks = Vec::new();
        for (cell_index, PlannedCell { cell, parameters, .. }) in cells.iter().enumerate() {
            let CellCost { trials_per_group, duration_ns, memory_bytes } = cell.cost();
            ensure!(
                memory_bytes <= MAX_BYTES && Vec::<u8>::new().try_reserve(memory_bytes).is_ok(),
                "one network of the cell {} needs {:.1} GB, which exceeds the available memory or \
                 the limit of {} GiB: use fewer neurons or patterns",
                serde_json::to_string(parameters)?,
                memory_bytes as f64 / 1e9,
                MAX_BYTES >> 30,
            );
            let groups_per_task = (NS_PER_TASK / duration_ns.max(1))
                .max(trial_count.div_ceil(trials_per_group).div_ceil(MAX_TASKS_PER_CELL));
            let ranges = split_range(0..trial_count, groups_per_task * trials_per_group);
            tasks.extend(ranges.map(|trials| Task { cell_index, trials }));
        }
        let sections = vec![Section { cell_count: cells.len(), postprocess }];
        Ok(Self { cells, tasks, sections })
    }

    /// Appends the cells of `other`, and adds `swept_values` to the columns of their rows.
    pub(crate) fn append_plan(&mut self, other: Self, swept_values: &Row) -> Result<()> {
        let offset = self.cells.len();
        let reindex = |task: Task| Task { cell_index: offset + task.cell_index, ..task };
        self.tasks.extend(other.tasks.into_iter().map(reindex));
        self.sections.extend(other.sections);
        for mut cell in other.cells {
            cell.parameters.extend(swept_values.clone());
            self.cells.push(cell);
        }
        check_cell_count(self.cells.len())
    }

    /// Returns the number of tasks.
    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    /// Runs the tasks at `task_indices` in parallel, and returns their tallies in that order.
    ///
    /// # Errors
    /// If an index is not below [`task_count`](Self::task_count), a cell fails, or the work is
    /// [cancelled](ceilnet_compute::Cancelled).
    pub fn run_tasks(&self, task_indices: impl IntoIterator<Item = usize>) -> Result<Vec<Tally>> {
        let task_count = self.tasks.len();
        let check_index = |index| {
            ensure!(
                index < task_count,
                "task index {index} is out of range for {task_count} tasks"
            );
            Ok(index)
        };
        let task_indices = task_indices.into_iter().map(check_index).collect::<Result<Vec<_>>>()?;
        self.map_tasks(&task_indices, |index| self.run_task(index))
    }

    /// Counts this plan's cells whose keys are in `finished_rows`. See [`resume`](Self::resume).
    pub fn count_finished(&self, finished_rows: &HashMap<String, Row>) -> usize {
        let keys = (0..self.cells.len()).map(|cell_index| self.format_cell_key(cell_index));
        keys.filter(|key| finished_rows.contains_key(key)).count()
    }

    /// Builds the result from the `tallies` of all tasks, in task order.
    ///
    /// # Errors
    /// If the number of `tallies` differs from [`task_count`](Self::task_count).
    pub fn build_table(&self, tallies: &[Tally]) -> Result<Table> {
        ensure!(
            tallies.len() == self.tasks.len(),
            "expected one tally for each of {} tasks, got {}",
            self.tasks.len(),
            tallies.len()
        );
        let rows = (0..self.cells.len())
            .map(|index| self.build_row(index, tallies[self.find_cell_tasks(index)].iter()));
        Ok(self.postprocess_rows(rows.collect()))
    }

    /// Runs the cells whose keys are not in `finished_rows`, and returns the complete table.
    ///
    /// `save_row` is called with each cell's key and row as soon as the cell finishes, so that an
    /// interrupted study can pass them as `finished_rows` to a later call.
    ///
    /// # Errors
    /// If `save_row` or a cell fails, or the work is [cancelled](ceilnet_compute::Cancelled).
    pub fn resume(
        &self,
        finished_rows: &HashMap<String, Row>,
        save_row: impl Fn(&str, &Row) -> Result<()> + Sync,
    ) -> Result<Table> {
        let rows: Vec<Option<Row>> = (0..self.cells.len())
            .map(|cell_index| finished_rows.get(&self.format_cell_key(cell_index)).cloned())
            .collect();
        let pending_tasks: Vec<usize> = (0..self.tasks.len())
            .filter(|&task_index| rows[self.tasks[task_index].cell_index].is_none())
            .collect();
        let results = Mutex::new((rows, vec![None; self.tasks.len()]));
        let create_poison_error = || anyhow!("another worker thread panicked");
        self.map_tasks(&pending_tasks, |task_index| {
            let (cell_index, tally) =
                (self.tasks[task_index].cell_index, self.run_task(task_index)?);
            let (rows, tallies) = &mut *results.lock().map_err(|_| create_poison_error())?;
            tallies[task_index] = Some(tally);
            let cell_tallies = &mut tallies[self.find_cell_tasks(cell_index)];
            // Tasks finish approximately in order, so a missing one is found sooner from the end.
            if cell_tallies.iter().rev().all(Option::is_some) {
                let row = self.build_row(cell_index, cell_tallies.iter().flatten());
                save_row(&self.format_cell_key(cell_index), rows[cell_index].insert(row))?;
                cell_tallies.fill(None);
            }
            Ok(())
        })?;
        let (rows, _) = results.into_inner().map_err(|_| create_poison_error())?;
        Ok(self.postprocess_rows(rows.into_iter().flatten().collect()))
    }

    /// Maps `task_indices` in parallel, with no more concurrent tasks than fit in [`MAX_BYTES`].
    fn map_tasks<T: Send>(
        &self,
        task_indices: &[usize],
        work: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let task_bytes =
            self.cells.iter().map(|planned| planned.cell.cost().memory_bytes).fold(1, usize::max);
        let fits_on_all_threads = task_bytes * thread_count() <= MAX_BYTES;
        let batch_size = if fits_on_all_threads { usize::MAX } else { MAX_BYTES / task_bytes };
        let mut results = Vec::new();
        for batch in task_indices.chunks(batch_size) {
            results.extend(try_parallel_map(batch, NS_PER_TASK, |&index| work(index))?);
        }
        Ok(results)
    }

    fn run_task(&self, task_index: usize) -> Result<Tally> {
        let task = &self.tasks[task_index];
        let PlannedCell { ref cell, seed, .. } = self.cells[task.cell_index];
        let cell_hash = xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(&cell.seed_parameters())?);
        let mut tally = Tally::default();
        for trials in split_range(task.trials.clone(), cell.cost().trials_per_group) {
            cell.run(&Group { trials, seed, cell_hash }, &mut tally)?;
            // This follows the group, so that the tally of an interrupted group is never returned.
            checkpoint()?;
        }
        Ok(tally)
    }

    fn find_cell_tasks(&self, cell_index: usize) -> Range<usize> {
        self.tasks.partition_point(|task| task.cell_index < cell_index)
            ..self.tasks.partition_point(|task| task.cell_index <= cell_index)
    }

    /// Returns a key that identifies the cell's result: cells with equal keys have equal rows.
    fn format_cell_key(&self, cell_index: usize) -> String {
        let PlannedCell { parameters, trial_count, seed, .. } = &self.cells[cell_index];
        let version = env!("CARGO_PKG_VERSION");
        serde_json::json!([version, ROW_FORMAT_VERSION, seed, trial_count, parameters]).to_string()
    }

    fn build_row<'t>(&self, cell_index: usize, tallies: impl Iterator<Item = &'t Tally>) -> Row {
        let PlannedCell { cell, parameters, trial_count, .. } = &self.cells[cell_index];
        let (mut total, mut row) = (Tally::default(), parameters.clone());
        tallies.for_each(|tally| total.merge_from(tally));
        row.insert("trials".into(), (*trial_count).into());
        cell.report(&total, &mut row);
        row
    }

    fn postprocess_rows(&self, rows: Vec<Row>) -> Table {
        let (mut rows, mut processed_rows) = (rows.into_iter(), Vec::new());
        for Section { cell_count, postprocess } in &self.sections {
            let mut section = Table { rows: rows.by_ref().take(*cell_count).collect() };
            postprocess(&mut section);
            processed_rows.extend(section.rows);
        }
        Table::from_ragged_rows(processed_rows)
    }
}

/// Splits `range` into consecutive ranges of `length`, of which the last may be shorter.
fn split_range(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(length).map(move |start| start..end.min(start + length))
}

pub(crate) fn check_cell_count(cell_count: usize) -> Result<()> {
    ensure!(cell_count > 0, "the parameter grid has no cells: a list of values is empty");
    ensure!(cell_count <= MAX_CELLS, "the parameter grid has more than {MAX_CELLS} cells");
    Ok(())
}

/// Checks that `neuron_count` is in `2..=max_neuron_count`, and that each of `k_values` is a valid
/// number of thresholds.
pub(crate) fn check_network_size(
    k_values: &[usize],
    neuron_count: usize,
    max_neuron_count: usize,
) -> Result<()> {
    ensure!(
        (2..=max_neuron_count).contains(&neuron_count),
        "`neurons` must be from 2 to {max_neuron_count}, got {neuron_count}"
    );
    if let Some(k) = k_values.iter().find(|k| !(1..=65_535).contains(*k)) {
        bail!("`k` must be from 1 to 65535, got {k}");
    }
    Ok(())
}
