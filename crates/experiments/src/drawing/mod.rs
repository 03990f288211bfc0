//! Figures of networks, memories and their runs, shared by the command line, Python and the browser.

mod graph;
#[cfg(feature = "memories")]
mod memory;
#[cfg(feature = "memories")]
mod run;

pub use graph::draw_state_graph;
#[cfg(feature = "memories")]
pub use memory::{
    MAX_TRACED_CUES, RecallTrace, draw_memory, draw_recall_results, draw_recall_traces,
};
#[cfg(feature = "memories")]
pub use run::{RunRecorder, draw_weights};
