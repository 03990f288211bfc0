//! Times one benchmark case through the Rust API, on one thread, for comparison with the Python package.
//!
//! `peers/harness.py` passes the job as one JSON argument, with arrays as paths of
//! `.npy` files, and reads the minimum time in seconds from standard output.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ceilnet_classifier::{Classifier, Labels};
use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_dynamics::{
    Feedback, Network, Schedule, Settings, Sparse, StateGraph, Weights, matrix_from_rows,
    neurons::NEURONS,
};
use ceilnet_experiments::{Basin, Capacity, Convergence, Study, TemperatureStudy};
use ceilnet_formats::{Array, Expected, is_matrix_market, read_array, read_matrix_market};
use ceilnet_memory::{Batch, Corruption, Memory, Options, Rule, corrupt};
use ceilnet_segmenter::{Seeds, segment, split_levels};

/// The allocator of the command line and the Python package, so that timings are comparable.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A benchmark case. The names of the variants and fields are the JSON keys that the harness sends.
#[derive(serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Job {
    Convergence(Convergence),
    Capacity(Capacity),
    Basin(Basin),
    Temperature(TemperatureStudy),
    Run {
        weights: PathBuf,
        thresholds: PathBuf,
        states: PathBuf,
        schedule: Schedule,
        /// The temperature and the number of sweeps of a heat-bath run.
        #[serde(rename = "heat")]
        heat_bath: Option<(f64, usize)>,
    },
    Graph {
        weights: PathBuf,
        thresholds: PathBuf,
    },
    Corrupt {
        patterns: PathBuf,
        #[serde(rename = "damage")]
        corruption: Corruption,
    },
    Bsb {
        weights: PathBuf,
        beta: f64,
        states: PathBuf,
    },
    #[serde(rename = "named")]
    RunNamedNeuron {
        weights: PathBuf,
        neuron: String,
        states: PathBuf,
        schedule: Schedule,
        max_sweeps: usize,
    },
    Store {
        patterns: PathBuf,
        rule: Rule,
    },
    Recall {
        memory: PathBuf,
        cues: PathBuf,
        schedule: Schedule,
    },
    Edit {
        memory: PathBuf,
        pattern: PathBuf,
    },
    Add {
        memory: PathBuf,
        pattern: PathBuf,
    },
    Open {
        memory: PathBuf,
    },
    Denoise {
        image: PathBuf,
    },
    Inpaint {
        image: PathBuf,
        mask: PathBuf,
    },
    Learn {
        samples: PathBuf,
        labels: PathBuf,
    },
    Classify {
        model: PathBuf,
        samples: PathBuf,
    },
    Segment {
        image: PathBuf,
        seeds: PathBuf,
    },
    Levels {
        image: PathBuf,
        classes: usize,
    },
}

fn main() -> Result<()> {
    let job =
        serde_json::from_str(&std::env::args().nth(1).context("expected one JSON argument")?)?;
    ceilnet_dynamics::set_threads(1);
    println!("{}", time_job(job)?.as_secs_f64());
    Ok(())
}

fn time_job(job: Job) -> Result<Duration> {
    match job {
        Job::Convergence(study) => measure_min_time(|| study.run()),
        Job::Capacity(study) => measure_min_time(|| study.run()),
        Job::Basin(study) => measure_min_time(|| study.run()),
        Job::Temperature(study) => measure_min_time(|| study.run()),
        Job::Run { weights, thresholds, states, schedule, heat_bath } => {
            let network = Network::ceiling(load_matrix(&weights)?, &load_matrix(&thresholds)?)?;
            let initial_states = load_rows(&states)?
                .iter()
                .map(|state| network.state_from_values(state))
                .collect::<Result<Vec<_>, _>>()?;
            let defaults = Settings::from(schedule);
            let (temperature, max_sweeps) = heat_bath.unwrap_or((0.0, defaults.max_sweeps));
            let settings = Settings { temperature: temperature.into(), max_sweeps, ..defaults };
            measure_min_time(|| Ok(network.run_batch(&initial_states, &settings)?))
        }
        Job::Graph { weights, thresholds } => {
            let network = Network::ceiling(load_matrix(&weights)?, &load_matrix(&thresholds)?)?;
            measure_min_time(|| Ok(StateGraph::new(&network, Schedule::Async)?))
        }
        Job::Corrupt { patterns, corruption } => {
            let patterns = Batch::rows("patterns", load_array(&patterns)?)?;
            measure_min_time(|| Ok(corrupt(&patterns, &[corruption], 0, 0)?))
        }
        Job::Bsb { weights, beta, states } => {
            let bsb = Network::bsb(
                load_matrix(&weights)?,
                Feedback::default().with_gamma(1.0).with_beta(beta),
            )?;
            let initial_states = load_rows(&states)?;
            measure_min_time(|| Ok(bsb.run_batch(&initial_states, &Schedule::Sync.into())?))
        }
        Job::RunNamedNeuron { weights, neuron, states, schedule, max_sweeps } => {
            let coupling = if is_matrix_market(&weights) {
                let entries = read_matrix_market(&weights)?;
                Sparse::new(entries.shape, || entries.iter())?.into_coupling()?
            } else {
                load_matrix(&weights)?.into_coupling()?
            };
            let kind = NEURONS
                .iter()
                .find(|kind| kind.name == neuron)
                .with_context(|| format!("unknown neuron {neuron:?}"))?;
            let (network, initial_states) =
                (kind.build_network(coupling, Default::default())?, load_rows(&states)?);
            let initial_states: Vec<&[f64]> = initial_states.iter().map(Vec::as_slice).collect();
            let settings = Settings { max_sweeps, ..schedule.into() };
            measure_min_time(|| Ok(network.run_batch(&initial_states, &settings)?))
        }
        Job::Store { patterns, rule } => {
            let patterns = Batch::rows("patterns", load_array(&patterns)?)?;
            measure_min_time(|| {
                Ok(Memory::store(Options::from(rule.clone()), [patterns.view()])?.train()?)
            })
        }
        Job::Recall { memory, cues, schedule } => {
            let memory = load_trained_memory(&memory)?;
            let cues = Batch::from_rows_for_shape("cues", load_array(&cues)?, memory.shape())?;
            measure_min_time(|| Ok(memory.recall(&cues, None, &Settings::from(schedule))?))
        }
        Job::Edit { memory, pattern } => {
            let (mut memory, pattern) =
                (load_trained_memory(&memory)?, Batch::rows("new", load_array(&pattern)?)?);
            measure_min_time(|| {
                memory.add([pattern.view()])?;
                memory.forget(&["new:0"])?;
                Ok(memory.train()?)
            })
        }
        Job::Add { memory, pattern } => {
            let (mut memory, pattern) =
                (load_trained_memory(&memory)?, Batch::rows("new", load_array(&pattern)?)?);
            measure_min_time(|| {
                memory.add([pattern
                    .view()
                    .with_names(vec![format!("new {}", memory.pattern_count())])?])?;
                Ok(memory.recall(&pattern, None, &Settings::default())?)
            })
        }
        Job::Open { memory } => measure_min_time(|| Ok(Memory::load(&memory)?)),
        Job::Denoise { image } => {
            let image = load_array(&image)?;
            measure_min_time(|| Ok(ceilnet_filters::denoise(&image, &Default::default())?))
        }
        Job::Learn { samples, labels } => {
            let (samples, labels) =
                (load_array(&samples)?, Labels::of(load_array(&labels)?.to_f64()));
            measure_min_time(|| Ok(Classifier::learn(&samples, &labels, &Default::default())?))
        }
        Job::Classify { model, samples } => {
            let (classifier, samples) = (Classifier::load(&model)?, load_array(&samples)?);
            measure_min_time(|| Ok(classifier.classify(&samples)?))
        }
        Job::Segment { image, seeds } => {
            let (image, seeds) = (load_array(&image)?, load_array(&seeds)?);
            measure_min_time(|| Ok(segment(&image, &Seeds::new(&seeds, &image)?)?))
        }
        Job::Levels { image, classes } => {
            let image = load_array(&image)?;
            measure_min_time(|| Ok(split_levels(&image, classes)?))
        }
        Job::Inpaint { image, mask } => {
            let (image, mask) = (load_array(&image)?, load_array(&mask)?);
            measure_min_time(|| Ok(ceilnet_filters::inpaint(&image, &mask)?))
        }
    }
}

/// Repeats `call` for 0.1 seconds, and at least twice, and returns its minimum duration.
fn measure_min_time<T>(mut call: impl FnMut() -> Result<T>) -> Result<Duration> {
    let (loop_start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 2 || loop_start.elapsed() < Duration::from_millis(100) {
        let call_start = Instant::now();
        black_box(call()?);
        times.push(call_start.elapsed());
    }
    times.into_iter().min().context("no call was timed")
}

fn load_array(path: &Path) -> Result<Array<'static>> {
    Ok(read_array(path, Expected::Rows, None)?)
}

fn load_matrix(path: &Path) -> Result<DMatrix<f64>> {
    let array = load_array(path)?;
    let columns = array.shape().last().copied().unwrap_or(1);
    Ok(matrix_from_rows(array.values().len() / columns, columns, array.to_f64()))
}

fn load_rows(path: &Path) -> Result<Vec<Vec<f64>>> {
    Ok(load_matrix(path)?.row_iter().map(|row| row.iter().copied().collect()).collect())
}

fn load_trained_memory(path: &Path) -> Result<Memory> {
    let memory = Memory::load(path)?;
    memory.train()?;
    Ok(memory)
}
