//! Tests of sparse couplings.

use ceilnet_compute::stream;
use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_dynamics::{Coupling, Level, Network, Schedule, Settings, Sparse, Thresholds};
use proptest::prelude::*;
use rand::RngExt;

use crate::oracle::{case_strategy, schedule_strategy};

proptest! {
    #![proptest_config(crate::seeded_config(300))]

    #[test]
    fn sparse_runs_equal_dense_runs_at_any_scale(
        mut case in case_strategy(Just(true), any::<bool>()),
        schedule in prop_oneof![schedule_strategy(), Just(Schedule::Random)],
        scale in prop::sample::select(vec![1.0, 0.1, 1.0 / 97.0, 1e-200]),
    ) {
        case.weights = case.weights.map(|weight| if weight.abs() < 2.0 { 0.0 } else { weight });
        let sparse = Sparse::from_matrix(&(&case.weights * scale)).unwrap();
        let network = Network::ceiling(sparse, &(&case.thresholds * scale)).unwrap();
        let settings = case.build_settings(schedule);
        prop_assert_eq!(network.run(&case.start, &settings), case.build_network().run(&case.start, &settings));
        prop_assert_eq!(network.conditions().hold(), case.build_network().conditions().hold());
    }
}

#[test]
fn active_set_kernel_equals_reference_with_weights_of_any_range() {
    let (n, mut rng) = (700, stream(1, 0, 0));
    for (k, decades, asymmetry) in
        [(1, 0.0, 0.0), (1, 12.0, 0.0), (7, 2.0, 0.3), (65_535, 1.0, 0.1)]
    {
        let mut entries = Vec::new();
        for edge in 0..2 * n {
            // Neuron 0 is a hub, and some neurons are isolated.
            let (i, j) = (rng.random_range(0..n) * usize::from(edge > 300), rng.random_range(0..n));
            let weight =
                f64::from(rng.random_range(-3..=3)) * 0.1f64.powf(decades * rng.random::<f64>());
            entries.extend([(i, j, weight), (j, i, weight * (1.0 + asymmetry))]);
        }
        let sparse = Sparse::new([n, n], || entries.iter().copied()).unwrap();
        let thresholds = Thresholds::from_uniform_spacing(k.into(), vec![(0.0, 1.0); n]).unwrap();
        let network = Network::new(sparse, thresholds).unwrap();
        assert!(format!("{network:?}").contains("has_kernel: true"));
        let start: Vec<Level> = (0..n).map(|_| rng.random_range(0..=k)).collect();
        for schedule in [Schedule::Async, Schedule::Sync, Schedule::Random] {
            let settings = Settings { max_sweeps: 30, ..schedule.into() };
            let expected = network.clone().with_kernel(None).run(&start, &settings);
            assert!(network.run(&start, &settings) == expected, "K = {k}, {schedule}");
        }
    }
}

#[test]
fn duplicate_entries_are_summed() {
    let entries = || [(1, 0, 2.0), (0, 1, 1.0), (0, 0, 4.0), (1, 0, 0.5), (0, 1, -1.0)];
    let sparse = Sparse::new([2, 2], entries).unwrap();
    assert_eq!(sparse.entries().collect::<Vec<_>>(), [(0, 0, 4.0), (1, 0, 2.5)]);
    assert_eq!(sparse.to_matrix().unwrap(), DMatrix::from_row_slice(2, 2, &[4.0, 0.0, 2.5, 0.0]));
}

#[test]
fn out_of_bounds_entry_is_rejected() {
    let entries = || [(1, 0, 2.0)];
    assert!(Sparse::new([1, 1], entries).unwrap_err().to_string().contains("row 1, column 0"));
}

#[cfg(feature = "nalgebra-sparse")]
#[test]
fn nalgebra_sparse_formats_convert_to_couplings() {
    use ceilnet_dynamics::Weights;
    use ceilnet_dynamics::nalgebra_sparse::{CooMatrix, CscMatrix, CsrMatrix};

    let dense = DMatrix::from_row_slice(2, 2, &[0.0, 3.0, -1.0, 0.0]);
    let (coo, csr, csc) =
        (CooMatrix::from(&dense), CsrMatrix::from(&dense), CscMatrix::from(&dense));
    for coupling in [coo.into_coupling(), csr.into_coupling(), csc.into_coupling()] {
        assert_eq!(coupling.unwrap().to_matrix().unwrap(), dense);
    }
}
