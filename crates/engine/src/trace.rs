//! Records the trajectory of a run.

use crate::{Schedule, Snapshot};

/// A recorded trajectory. Call [`record`](Self::record) from a run's observer. The default records
/// one row per sweep.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace<T> {
    /// The initial state, then each later state.
    pub rows: Vec<TraceRow<T>>,
    records_each_change: bool,
}

/// One state of a [`Trace`].
#[derive(Clone, Debug, PartialEq)]
pub struct TraceRow<T> {
    /// The one-based sweep that produced this state, or 0 for the initial state.
    pub sweep: usize,
    /// The network's state.
    pub state: Vec<T>,
}

impl<T> Default for Trace<T> {
    fn default() -> Self {
        Self { rows: Vec::new(), records_each_change: false }
    }
}

impl<T: Copy + PartialEq> Trace<T> {
    /// Creates a trace with one row per change of a neuron. Under a synchronous `schedule`, it has
    /// one row per sweep.
    pub fn of_each_change(schedule: Schedule) -> Self {
        Self { rows: Vec::new(), records_each_change: schedule != Schedule::Sync }
    }

    /// Appends the rows for one snapshot.
    pub fn record(&mut self, Snapshot { sweep, state, order, .. }: Snapshot<'_, T>) {
        let Some(last) = self.rows.last().filter(|_| self.records_each_change) else {
            return self.rows.push(TraceRow { sweep, state: state.to_vec() });
        };
        let mut current = last.state.clone();
        for position in 0..state.len() {
            let neuron = order.map_or(position, |order| order[position]);
            if current[neuron] != state[neuron] {
                current[neuron] = state[neuron];
                self.rows.push(TraceRow { sweep, state: current.clone() });
            }
        }
    }
}
