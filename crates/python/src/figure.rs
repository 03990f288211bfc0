//! Figures of results, which are drawn on demand from the states that a call kept.

use std::sync::Arc;

use ceilnet_array::Array;
use ceilnet_experiments::drawing::{RecallTrace, draw_recall_results, draw_recall_traces};
use ceilnet_memory::{Batch, Error, Memory, Pace, RecallResult};
use pyo3::prelude::*;

use crate::errors::to_rule_error;
use crate::runtime::run_without_gil;

/// Maximum number of cues in the figure of a recall.
const MAX_DRAWN_CUES: usize = 3;
/// Maximum number of states in the figure of a trace by changes.
const MAX_DRAWN_CHANGES: usize = 200;

#[pyclass(frozen, module = "ceilnet._native")]
pub(crate) struct Figure(Box<dyn Fn() -> Result<String, Error> + Send + Sync>);

#[pymethods]
impl Figure {
    fn draw_svg(&self, py: Python<'_>) -> PyResult<String> {
        run_without_gil(py, || self.0().map_err(to_rule_error))
    }
}

impl Figure {
    /// Keeps the first `cues` and their `results`. It holds no snapshot of `memory`, which would
    /// force the next edit to copy the patterns.
    pub(crate) fn from_recall(
        memory: &Memory,
        cues: &Array<'_>,
        mask: Option<&Array<'_>>,
        mut results: Vec<RecallResult>,
    ) -> Self {
        let mut cues = cues.view();
        if results.len() > MAX_DRAWN_CUES {
            let axes = [&[MAX_DRAWN_CUES], &cues.shape()[1..]].concat();
            let values = cues.values().slice(0..axes.iter().product());
            cues = Array::new(&axes, values).expect("the first axis indexes the cues").into_owned();
            results.truncate(MAX_DRAWN_CUES);
        }
        let add_heading =
            |(index, result)| (format!("cue:{index}: {}", memory.describe_result(&result)), result);
        let results: Vec<_> = results.into_iter().enumerate().map(add_heading).collect();
        let (cues, mask) = (cues.into_owned(), mask.map(|mask| mask.view().into_owned()));
        let (renderer, shape) = (memory.renderer(), memory.shape());
        Self(Box::new(move || {
            let cues = Batch::from_rows_for_shape("the cue", cues.view(), shape)?;
            Ok(draw_recall_results(&renderer, &cues, mask.as_ref(), &results)?.svg())
        }))
    }

    /// Keeps `trace`, and the snapshot of the `memory` that produced it.
    pub(crate) fn from_trace(memory: Arc<Memory>, mut trace: RecallTrace) -> Self {
        if trace.granularity != Pace::Sweeps {
            trace = trace.subsample_frames(MAX_DRAWN_CHANGES);
        }
        Self(Box::new(move || Ok(draw_recall_traces(&memory, [&trace])?.svg())))
    }
}
