//! The stopping criteria of a search.

use std::time::Duration;

use crate::Error;
use crate::model::QuadraticModel;

/// The seed and the stopping criteria of a search, which ends at the first criterion that is met.
///
/// With no criterion, the problem's size fixes the number of sweeps.
///
/// ```
/// # use {ceilnet_solver::Limits, std::time::Duration};
/// let limits = Limits::default().with_timeout(Duration::from_secs(2)).with_seed(7);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// The maximum wall-clock time.
    pub timeout: Option<Duration>,
    /// The number of sweeps over all restarts. With the seed, it determines the solution.
    pub sweeps: Option<usize>,
    /// The objective value at which to stop. Alone, it allows 100 times the default sweeps.
    pub target: Option<f64>,
    /// The seed of the random number generators.
    pub seed: u64,
    /// The maximum number of distinct solutions to return, from 1, the default, to 10,000.
    pub solution_count: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { timeout: None, sweeps: None, target: None, seed: 0, solution_count: 1 }
    }
}

/// More sweeps than any search can finish.
const MAX_SWEEPS: usize = 1 << 50;

impl Limits {
    /// Sets [`timeout`](Self::timeout).
    #[must_use]
    pub fn with_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { timeout: timeout.into(), ..self }
    }

    /// Sets [`timeout`](Self::timeout) from a number of `seconds`.
    ///
    /// # Errors
    /// If `seconds` isn't finite and positive.
    pub fn with_timeout_seconds(self, seconds: impl Into<Option<f64>>) -> Result<Self, Error> {
        let to_duration = |value: f64| {
            let error = Error::Limit { name: "time", value, allowed: "finite and above 0" };
            (value.is_finite() && value > 0.0).ok_or(error)?;
            Ok::<_, Error>(Duration::try_from_secs_f64(value).unwrap_or(Duration::MAX))
        };
        Ok(self.with_timeout(seconds.into().map(to_duration).transpose()?))
    }

    /// Sets [`sweeps`](Self::sweeps).
    #[must_use]
    pub fn with_sweeps(self, sweeps: impl Into<Option<usize>>) -> Self {
        Self { sweeps: sweeps.into(), ..self }
    }

    /// Sets [`target`](Self::target).
    #[must_use]
    pub fn with_target(self, target: impl Into<Option<f64>>) -> Self {
        Self { target: target.into(), ..self }
    }

    /// Sets [`seed`](Self::seed).
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets [`solution_count`](Self::solution_count).
    #[must_use]
    pub fn with_solution_count(self, solution_count: usize) -> Self {
        Self { solution_count, ..self }
    }

    pub(crate) fn check_ranges(&self) -> Result<(), Error> {
        if !(1..=10_000).contains(&self.solution_count) {
            let (name, value) = ("the number of solutions", self.solution_count as f64);
            return Err(Error::Limit { name, value, allowed: "from 1 to 10,000" });
        }
        match self.target.filter(|target| !target.is_finite()) {
            Some(value) => Err(Error::Limit { name: "target", value, allowed: "finite" }),
            None => Ok(()),
        }
    }

    /// Returns the maximum number of sweeps of a search of `model`.
    pub(crate) fn resolve_sweeps(&self, model: &QuadraticModel, uses_chains: bool) -> usize {
        let n = model.variable_count();
        // About a second of work, or less on small problems.
        let default_sweeps = match uses_chains {
            true => (600_000_000 / model.sweep_cost()).clamp(300, 20_000 * n),
            false => (3_000_000_000 / model.sweep_cost()).clamp(300, 20 * n + 2000),
        };
        let implied_sweeps = match (self.timeout, self.target) {
            // No processor updates a variable in under 0.02 ns.
            (Some(timeout), _) => (timeout.as_secs_f64() * 5e10 / n as f64).ceil() as usize,
            (None, Some(_)) => 100 * default_sweeps,
            (None, None) => default_sweeps,
        };
        self.sweeps.unwrap_or(implied_sweeps).min(MAX_SWEEPS)
    }
}
