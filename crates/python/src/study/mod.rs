//! Bindings of the studies. Parameters, partial results and reports are exchanged as JSON.

mod callbacks;
mod report;

use std::collections::BTreeMap;

use ceilnet::ProgressReporter;
use ceilnet_compute::{Progress, run_with_progress};
use ceilnet_experiments::parameters::Parameter;
use ceilnet_experiments::{
    ConfiguredStudy, Dimension, FunctionStudy, Plan, STUDIES, StudyKind, Tally, UserInputs,
};
use pyo3::prelude::*;
use serde_json::{Value, from_str, json};

use self::callbacks::{wrap_trial_function, wrap_weight_function};
use self::report::serialize_report;
pub(crate) use self::report::write_study_files;
use crate::arguments::to_unsigned;
use crate::errors::{to_rule_error, to_value_error};
use crate::memory::Memory;
use crate::rule::RuleArgument;
use crate::runtime::run_without_gil;

const PROGRESS_LABEL: &str = "running";

/// Returns each study's name, description and parameter declarations, as JSON. Tests compare
/// them with the signatures in `study.py`.
#[pyfunction]
pub(crate) fn describe_studies() -> String {
    let describe_parameter = |parameter: &Parameter| {
        json!({
            "name": parameter.name,
            "description": parameter.description,
            "default": parameter.default,
            "kind": format!("{:?}", parameter.kind),
        })
    };
    let describe_study = |kind: &StudyKind| {
        json!({
            "name": kind.name(),
            "description": kind.description(),
            "parameters": kind.parameters().iter().map(describe_parameter).collect::<Vec<_>>(),
            "replaced_by_patterns": kind.replaced_by_patterns,
        })
    };
    json!(STUDIES.iter().map(describe_study).collect::<Vec<_>>()).to_string()
}

#[pyclass(frozen, module = "ceilnet._native")]
pub(crate) struct Study(ConfiguredStudy);

#[pymethods]
impl Study {
    /// Creates the built-in study `name`.
    #[new]
    fn new(
        py: Python<'_>,
        name: &str,
        parameters: &str,
        patterns: Option<&Memory>,
        rules: Option<Vec<RuleArgument>>,
        weight_functions: BTreeMap<String, Py<PyAny>>,
    ) -> PyResult<Self> {
        let patterns = patterns
            .map(|memory| memory.with_snapshot(py, |memory| Ok(memory.into())))
            .transpose()?;
        let rules = rules
            .map(|rules| rules.into_iter().map(RuleArgument::into_rule).collect())
            .transpose()?;
        let weight_functions = weight_functions
            .into_iter()
            .map(|(name, function)| (name, wrap_weight_function(function)))
            .collect();
        let kind = StudyKind::from_name(name)
            .ok_or_else(|| to_value_error(format!("unknown study {name:?}")))?;
        let values = from_str(parameters).map_err(to_value_error)?;
        let inputs = UserInputs { patterns, rules, weight_functions };
        kind.configure(values, inputs).map(Self).map_err(to_value_error)
    }

    /// Creates a study of `function`. `grid` is a JSON list of each parameter's name and values.
    #[staticmethod]
    fn from_function(
        name: String,
        grid: &str,
        trials: Vec<i128>,
        seeds: Vec<i128>,
        function: Py<PyAny>,
    ) -> PyResult<Self> {
        let grid: Vec<(String, Vec<Value>)> = from_str(grid).map_err(to_value_error)?;
        let definition = FunctionStudy {
            name,
            grid: grid.into_iter().map(|(name, values)| Dimension { name, values }).collect(),
            trials: trials
                .into_iter()
                .map(|count| to_unsigned("trials", count))
                .collect::<PyResult<_>>()?,
            seeds: seeds
                .into_iter()
                .map(|seed| to_unsigned("seed", seed))
                .collect::<PyResult<_>>()?,
        };
        definition.configure(wrap_trial_function(function)).map(Self).map_err(to_value_error)
    }

    /// Runs the study on local threads, and returns its report.
    fn run(&self, py: Python<'_>, show_progress: bool) -> PyResult<String> {
        run_without_gil(py, || {
            let mut progress_bar = ProgressBar::new(show_progress);
            // This observer hides that of `run_without_gil`, so it must run signal handlers too.
            let observer = move |Progress { done, total }| {
                progress_bar.update(done, total);
                Python::attach(|py| py.check_signals())
            };
            let table = run_with_progress(observer, || self.0.study.run())?;
            serialize_report(&self.0, &table.map_err(to_rule_error)?)
        })
    }

    /// Runs any pilot trials, and returns their result and the number of tasks.
    fn run_pilot(&self, py: Python<'_>) -> PyResult<(String, usize)> {
        run_without_gil(py, || {
            let pilot = self.0.study.run_pilot().map_err(to_rule_error)?.to_string();
            let task_count = self.plan_from_pilot(&pilot)?.task_count();
            Ok((pilot, task_count))
        })
    }

    /// Runs every `step`th task from `first_task`, and returns their tallies.
    fn run_tasks(
        &self,
        py: Python<'_>,
        pilot: &str,
        first_task: usize,
        step: usize,
    ) -> PyResult<String> {
        run_without_gil(py, || {
            let plan = self.plan_from_pilot(pilot)?;
            let tallies = plan.run_tasks((first_task..plan.task_count()).step_by(step.max(1)));
            serde_json::to_string(&tallies.map_err(to_rule_error)?).map_err(to_value_error)
        })
    }

    /// Returns the report. `job_results[i]` is that of `run_tasks(pilot, i, job_results.len())`.
    fn merge_results(
        &self,
        py: Python<'_>,
        pilot: &str,
        job_results: Vec<String>,
    ) -> PyResult<String> {
        run_without_gil(py, || {
            let tallies = job_results
                .iter()
                .map(|job| from_str(job))
                .collect::<Result<Vec<Vec<Tally>>, _>>()
                .map_err(to_value_error)?;
            let max_task_count = tallies.first().map_or(0, Vec::len);
            let in_order: Vec<Tally> = (0..max_task_count)
                .flat_map(|position| {
                    tallies.iter().filter_map(move |job| job.get(position).cloned())
                })
                .collect();
            let table = self.plan_from_pilot(pilot)?.build_table(&in_order);
            serialize_report(&self.0, &table.map_err(to_value_error)?)
        })
    }
}

impl Study {
    fn plan_from_pilot(&self, pilot: &str) -> PyResult<Plan<'_>> {
        let pilot = from_str(pilot).map_err(to_value_error)?;
        self.0.study.plan_from_pilot(&pilot).map_err(to_value_error)
    }
}

/// The command's progress bar, on standard error.
#[pyclass(module = "ceilnet._native")]
pub(crate) struct ProgressBar(Option<ProgressReporter>);

#[pymethods]
impl ProgressBar {
    #[new]
    fn new(is_visible: bool) -> Self {
        Self(is_visible.then(ProgressReporter::new))
    }

    fn update(&mut self, done: usize, total: usize) {
        if let Some(reporter) = &mut self.0 {
            reporter.report_progress(PROGRESS_LABEL, Progress { done, total });
        }
    }

    /// Clears the bar.
    fn close(&mut self) {
        self.0 = None;
    }
}
