//! Lagrangian pricing of the rows, for the first part of a run on a knapsack.
//!
//! If each row's weight is barely above its Lagrange multiplier, a single move costs about its
//! reduced cost. Single moves then reach the neighbourhood of the linear relaxation's optimum much
//! sooner than repaired chains do. The weights follow a stochastic subgradient method.

use ceilnet_compute::SeededRng;
use rand::RngExt;

use super::activities::Activities;

/// The relative growth of a violated row's weight, and the decay of a satisfied row's. They
/// balance when the row is satisfied in one step of eleven.
const GROWTH: f64 = 0.0002;
const DECAY: f64 = 0.002;
/// The number of steps in a cycle, and the number at its end in which all weights are multiplied by
/// `BOOST`. That pushes the state into the feasible region, where it can be recorded.
const CYCLE_LENGTH: usize = 2000;
const BOOSTED_LENGTH: usize = 500;
const BOOST: f64 = 1.4;

#[derive(Default)]
pub(super) struct Pricing {
    /// The number of steps since the start of the cycle.
    step_count: usize,
}

impl Pricing {
    /// Takes one step, before one move is proposed.
    #[inline(always)]
    pub(super) fn adapt_weights(&mut self, activities: &mut Activities<'_>, rng: &mut SeededRng) {
        const BOOST_START: usize = CYCLE_LENGTH - BOOSTED_LENGTH;
        self.step_count += 1;
        match self.step_count {
            ..BOOST_START => {
                let row = rng.random_range(0..activities.row_count() as u32);
                let is_violated = activities.compute_shortfall(row) != 0.0;
                activities.scale_row_weight(row, 1.0 + if is_violated { GROWTH } else { -DECAY });
            }
            BOOST_START => activities.scale_all_weights(BOOST),
            CYCLE_LENGTH => {
                activities.scale_all_weights(BOOST.recip());
                self.step_count = 0;
            }
            _ => {}
        }
    }
}
