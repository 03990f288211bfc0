//! Benchmarks each kernel against the reference sweep, on one thread: `cargo bench --package
//! ceilnet-dynamics`.

use ceilnet_compute::{set_threads, stream};
use ceilnet_dynamics::engine::StateValue;
use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_dynamics::{
    Activation, Coupling, Factored, Feedback, Level, Network, Schedule, Settings, ShortFactored,
    Signs, Sparse, Thresholds, Triangle,
};
use ceilnet_kernels::{Trial, run_ensemble};
use criterion::Criterion;
use rand::RngExt;

fn benchmark_kernel<A: Activation<State: StateValue>>(
    criterion: &mut Criterion,
    name: &str,
    network: &Network<A>,
    starts: &[A::State],
    settings: Settings,
) {
    let (mut group, starts) =
        (criterion.benchmark_group(name), starts.chunks(network.neurons()).collect::<Vec<_>>());
    for (name, network) in [("on", network.clone()), ("off", network.clone().with_kernel(None))] {
        group.bench_function(name, |b| b.iter(|| network.run_batch(&starts, &settings).unwrap()));
    }
}

/// Without the ensemble, each trial builds a network with the dense kernel.
fn benchmark_ensemble(criterion: &mut Criterion, n: usize) {
    let (k, mut rng) = (5, stream(2, 0, 0));
    let mut sample_trial = |_| {
        let is_diagonal = (0..n).flat_map(|i| (0..=i).map(move |j| i == j));
        let entries =
            is_diagonal.map(|is_diagonal| f32::from(!is_diagonal) * rng.random_range(-1.2..1.2));
        Trial {
            weights: Triangle::new(entries.collect()).unwrap(),
            thresholds: (0..n * k).map(|_| rng.random_range(-10.0..10.0)).collect(),
            initial_state: (0..n).map(|_| rng.random_range(0..=k as Level)).collect(),
        }
    };
    let ensembles: Vec<_> = (0..50).map(|_| std::array::from_fn(&mut sample_trial)).collect();
    let run_trial = |trial: &Trial| {
        let thresholds = Thresholds::listed(k, &trial.thresholds).unwrap();
        let network = Network::new(trial.weights.clone(), thresholds).unwrap();
        [Schedule::Async, Schedule::Sync]
            .map(|schedule| network.run(&trial.initial_state, &schedule.into()))
    };
    let mut group = criterion.benchmark_group(format!("ensemble, N = {n}"));
    group.bench_function("on", |b| {
        b.iter(|| Vec::from_iter(ensembles.iter().map(|trials| run_ensemble(trials, 1000))))
    });
    group.bench_function("off", |b| {
        b.iter(|| Vec::from_iter(ensembles.iter().flatten().map(run_trial)))
    });
}

fn main() {
    set_threads(1);
    let (c, mut rng) =
        (&mut Criterion::default().sample_size(10).configure_from_args(), stream(0, 0, 0));
    let random_levels = |count: usize, k: Level| {
        let mut rng = stream(1, 0, 0);
        (0..count).map(|_| rng.random_range(0..=k)).collect::<Vec<_>>()
    };
    let stochastic_settings =
        |max_sweeps| Settings { temperature: 2.0.into(), max_sweeps, ..Settings::default() };

    let upper_triangle =
        DMatrix::from_fn(1000, 1000, |i, j| if i < j { rng.random_range(-1.0..1.0) } else { 0.0 });
    let thresholds = DMatrix::from_fn(10, 1000, |_, _| rng.random_range(-200.0..200.0));
    let dense =
        Network::ceiling(&upper_triangle + upper_triangle.transpose(), &thresholds).unwrap();
    for schedule in [Schedule::Async, Schedule::Sync, Schedule::Random] {
        benchmark_kernel(
            c,
            &format!("dense, {schedule}"),
            &dense,
            &random_levels(8000, 10),
            schedule.into(),
        );
    }
    benchmark_kernel(c, "dense, heated", &dense, &random_levels(1000, 10), stochastic_settings(40));

    let patterns = random_levels(2000 * 100, 1);
    let signs = || Signs::new(&patterns, 2000).unwrap();
    let hebbian = Network::centred(signs(), Thresholds::listed(1, &[0.0; 2000]).unwrap()).unwrap();
    benchmark_kernel(c, "Hebbian", &hebbian, &patterns[1..=2000 * 10], Settings::default());
    let low_temperature = Settings { temperature: 0.15.into(), ..stochastic_settings(20) };
    benchmark_kernel(c, "Hebbian, heated", &hebbian, &patterns[..2000], low_temperature);

    let factor = DMatrix::from_fn(50, 3000, |_, _| rng.random_range(-0.03..0.03));
    let fitted =
        Thresholds::from_patterns(255, [(-127.5, 1.0); 3000], &random_levels(50 * 3000, 255))
            .unwrap();
    let factored = Network::centred(Factored::new(factor).unwrap(), fitted).unwrap();
    benchmark_kernel(c, "factored", &factored, &random_levels(3000 * 4, 255), Settings::default());

    let stored = random_levels(300 * 6000, 1);
    let factor = DMatrix::from_fn(300, 6000, |p, i| (f64::from(stored[p * 6000 + i]) - 0.5) / 40.0);
    let zeros = Thresholds::listed(1, &[0.0; 6000]).unwrap();
    let quantized = Network::centred(ShortFactored::new(&factor), zeros).unwrap();
    let cues: Vec<Level> = (0..6000 * 8).map(|i| stored[i] ^ Level::from(i % 7 == 0)).collect();
    benchmark_kernel(c, "short factored", &quantized, &cues, Settings::default());

    let n = 100_000;
    let edges: Vec<_> = (0..2 * n)
        .map(|index| (index / 2, rng.random_range(0..n), rng.random_range(-1.0..1.0)))
        .collect();
    let symmetric_entries =
        || edges.iter().filter(|(i, j, _)| i != j).flat_map(|&(i, j, w)| [(i, j, w), (j, i, w)]);
    let sparse =
        Network::ceiling(Sparse::new([n, n], symmetric_entries).unwrap(), &DMatrix::zeros(1, n))
            .unwrap();
    benchmark_kernel(c, "sparse", &sparse, &random_levels(n, 1), Settings::default());

    let weights = Signs::new(&patterns[..6 * 67], 67).unwrap().to_matrix().unwrap();
    let bsb = Network::bsb(weights, Feedback::default().with_gamma(1.0).with_beta(0.3)).unwrap();
    let starts: Vec<f64> =
        random_levels(67 * 100, 1).iter().map(|&x| 0.6 * f64::from(x) - 0.3).collect();
    benchmark_kernel(c, "graded", &bsb, &starts, Schedule::Sync.into());

    let weights = Signs::new(&patterns[..130 * 1300], 1300).unwrap().to_matrix().unwrap() * 4.0;
    let tanh = Network::tanh(weights, &[0.0; 1300], 1.0).unwrap();
    let starts: Vec<f64> =
        patterns[..48 * 1300].iter().map(|&x| 0.6 * f64::from(x) - 0.3).collect();
    let ten_steps = Settings { max_sweeps: 10, ..Schedule::Sync.into() };
    benchmark_kernel(c, "graded tiles, 1 run", &tanh, &starts[..1300], ten_steps.clone());
    benchmark_kernel(c, "graded tiles, 48 runs", &tanh, &starts, ten_steps);

    let small_weights = upper_triangle.view((0, 0), (67, 67));
    let small_thresholds = thresholds.columns(0, 67) / 4.0;
    let small =
        Network::ceiling(small_weights + small_weights.transpose(), &small_thresholds).unwrap();
    benchmark_kernel(
        c,
        "dense, in lanes",
        &small,
        &random_levels(67 * 2000, 10),
        Settings::default(),
    );
    benchmark_ensemble(c, 37);
    benchmark_ensemble(c, 100);
    c.final_summary();
}
