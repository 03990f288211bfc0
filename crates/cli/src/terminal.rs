//! Terminal output: results go to standard output, and progress and diagnostics to standard error.

use std::convert::Infallible;
use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::time::{Duration, Instant};

use ceilnet_compute::{Progress, run_with_progress};
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

/// Work that finishes within this time shows no progress bar.
const PROGRESS_BAR_DELAY: Duration = Duration::from_millis(300);
/// Time between progress lines when standard error is not a terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// Prints `lines` to standard output. A closed pipe is not an error.
pub(crate) fn print_lines(lines: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    let result = lines
        .into_iter()
        .try_for_each(|line| writeln!(stdout, "{line}"))
        .and_then(|()| stdout.flush());
    result.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Prints one line to standard error, ignoring write errors.
pub(crate) fn print_diagnostic(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", replace_control_characters(&message.to_string()));
}

/// Replaces control characters with U+FFFD, so that a file or pattern name cannot inject terminal
/// escape sequences.
pub(crate) fn replace_control_characters(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Formats a count with a regular English noun: `1 pattern`, `2 patterns`.
pub(crate) fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Joins `values` with commas: `1,2,3`.
pub(crate) fn format_list(values: impl IntoIterator<Item = impl Display>) -> String {
    let mut text = String::new();
    values.into_iter().for_each(|value| write!(text, "{value},").unwrap_or_default());
    text.pop();
    text
}

/// Rounds `value` to 12 significant digits, which hides the rounding error of a sum.
pub(crate) fn round_for_display(value: f64) -> f64 {
    format!("{value:.11e}").parse().unwrap_or(value)
}

/// Runs `work` and reports its progress under `label`. The work is never cancelled.
pub(crate) fn run_with_progress_bar<T>(label: &'static str, work: impl FnOnce() -> T) -> T {
    let mut reporter = ProgressReporter::new();
    let observer = move |progress| {
        reporter.report_progress(label, progress);
        Ok::<(), Infallible>(())
    };
    let Ok(result) = run_with_progress(observer, work);
    result
}

/// Draws a progress bar if standard error is a terminal, and otherwise logs a line every
/// five seconds. The bar is cleared on drop.
pub struct ProgressReporter {
    bar: ProgressBar,
    start_time: Instant,
    /// Time from `start_time` to the last logged line.
    last_log_time: Duration,
    /// Time from `start_time` to the start of the current stage, whose progress counts from zero.
    stage_start_time: Duration,
    previous_done: usize,
}

impl ProgressReporter {
    /// Starts the timer from which the remaining time is estimated.
    #[expect(clippy::new_without_default, reason = "it reads the clock")]
    pub fn new() -> Self {
        let bar = ProgressBar::new(1).with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            start_time: Instant::now(),
            last_log_time: Duration::ZERO,
            stage_start_time: Duration::ZERO,
            previous_done: 0,
        }
    }

    /// Shows `progress` under `label`.
    pub fn report_progress(&mut self, label: impl Display, progress: Progress) {
        let Progress { done, total } = progress;
        let elapsed = self.start_time.elapsed();
        if done < std::mem::replace(&mut self.previous_done, done) {
            self.stage_start_time = elapsed;
        }
        // An estimate of the remaining time from less than 10% of the work is unreliable.
        let has_estimate = done >= total.div_ceil(10);
        if io::stderr().is_terminal() && elapsed > PROGRESS_BAR_DELAY {
            let template = if done == 0 {
                "{msg} {spinner} {elapsed}"
            } else if has_estimate {
                "{msg} {bar:40} {percent}%, {eta} left"
            } else {
                "{msg} {bar:40} {percent}%, {elapsed}"
            };
            self.bar.set_style(
                ProgressStyle::with_template(template)
                    .unwrap_or_else(|_| ProgressStyle::default_bar()),
            );
            self.bar.update(|state| {
                state.set_len(total as u64);
                state.set_pos(done as u64);
            });
            self.bar.set_message(label.to_string());
        } else if elapsed > self.last_log_time + LOG_INTERVAL && done > 0 {
            let stage_time = elapsed.saturating_sub(self.stage_start_time);
            let remaining = HumanDuration(stage_time.mul_f64((total - done) as f64 / done as f64));
            let estimate =
                if has_estimate { format!(", about {remaining} left") } else { String::new() };
            print_diagnostic(format!("{label}: {}%{estimate}", 100 * done / total));
            self.last_log_time = elapsed;
        }
    }
}
