//! The division of a search's sweeps among restarts.
//!
//! A hard problem needs long annealing runs, but a restart runs on one thread, so the longest one
//! bounds the parallel speed-up. The total only decides where the schedule ends, so a limit on
//! sweeps can repeat a timed search.

/// The length of the first restart. Every length is this times a square.
const BASE_LENGTH: usize = 40;
/// A long restart has at most one in this many of the sweeps before it.
const PARALLELISM: usize = 16;

/// The sweeps of one restart.
#[derive(Clone, Copy)]
pub(crate) struct RestartLength {
    /// The length in an endless schedule.
    pub(crate) planned: usize,
    /// The same, except in the last restart, which has the remaining sweeps.
    pub(crate) actual: usize,
}

/// Divides `total` sweeps among restarts. Each length is the next square, or repeats the previous
/// one while the next exceeds both `serial_length` and its share of the sweeps so far.
pub(crate) fn plan_restarts(total: usize, serial_length: usize) -> Vec<RestartLength> {
    let (mut lengths, mut finished, mut root) = (Vec::new(), 0, 1);
    while finished < total {
        let planned = BASE_LENGTH * root * root;
        lengths.push(RestartLength { planned, actual: planned.min(total - finished) });
        finished += planned;
        let next = BASE_LENGTH * (root + 1) * (root + 1);
        root += usize::from(next <= serial_length.max(finished / PARALLELISM));
    }
    lengths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_restarts_have_at_most_their_share_of_the_sweeps() {
        for total in [0, 1, 999, 30_000, 10_000_000] {
            let lengths = plan_restarts(total, 1000);
            assert_eq!(lengths.iter().map(|length| length.actual).sum::<usize>(), total);
            assert!(lengths.iter().all(|length| length.planned <= 1000.max(total / PARALLELISM)));
        }
    }
}
