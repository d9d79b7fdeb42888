use anyops::ConvKind::Submanifold;
use anyops::ndarray::{Array2, ArrayD, s};
use anyops::{PairsOptions, SparseArray, cpu, f16};

use crate::common::{Feature, assert_close, assert_refused, assert_same, cramped, device};
use crate::sparse_common::{Maps, down, rows_for, same, sites, up, window};

/// The features have 17 values between them, so ties are common.
fn check<T: Feature>(maps: &Maps<'_>, channels: usize) -> (SparseArray<T>, Array2<T>) {
    let (input, grad_output) = (maps.input::<T>(channels), rows_for(5, maps.on_cpu.output_sites(), channels));
    let output = maps.device.sparse_max_pool(&input, &maps.on_device).unwrap();
    assert_close(&output.features, &cpu::sparse_max_pool(&input, &maps.on_cpu).unwrap().features);
    let gradient = maps.device.sparse_max_pool_backward(&grad_output, &input, &maps.on_device).unwrap();
    assert_close(&gradient, &cpu::sparse_max_pool_backward(&grad_output, &input, &maps.on_cpu).unwrap());
    (output, gradient)
}

#[test]
fn equals_dense_pooling_with_empty_cells_at_minus_infinity() {
    let maps = Maps::new(device(), &sites(200, [6, 7, 8]), down());
    let (input, grad_output) = (maps.input::<f32>(3), rows_for::<f32>(5, maps.on_cpu.output_sites(), 3));
    let (output, gradient) = check::<f32>(&maps, 3);

    let raised = cpu::sparse_to_dense(&SparseArray::new(input.sites.clone(), &input.features + 2.0)).unwrap();
    let dense = raised.mapv(|value| if value == 0.0 { f32::NEG_INFINITY } else { value - 2.0 });
    let dense_grads = cpu::dense_to_sparse_backward(&grad_output, &output.sites).unwrap();
    let (mut pooled, mut dense_gradient) = (ArrayD::zeros(dense_grads.shape()), ArrayD::zeros(dense.shape()));
    for (at, largest) in pooled.indexed_iter_mut() {
        let cells = window([at[2], at[3], at[4]], &[6, 7, 8]).into_iter().map(|(_, [z, y, x])| [at[0], at[1], z, y, x]);
        let winner = cells.reduce(|best, cell| if dense[cell] > dense[best] { cell } else { best }).unwrap();
        *largest = dense[winner];
        dense_gradient[winner] += dense_grads[&at];
    }
    assert_eq!(pooled.iter().filter(|value| value.is_finite()).count(), output.features.len());
    assert_same(&output.features, &cpu::sparse_to_dense_backward(&pooled, &output.sites).unwrap());
    assert_same(&gradient, &cpu::sparse_to_dense_backward(&dense_gradient, &input.sites).unwrap());
}

#[test]
fn matches_the_reference_on_every_kind_of_map() {
    for (count, kernel) in [(300, same()), (300, down()), (300, up()), (0, down())] {
        let maps = Maps::new(device(), &sites(count, [9, 10, 11]), kernel);
        check::<f32>(&maps, 5);
        check::<f16>(&maps.inverse(), 7);
    }
}

#[test]
fn tables_features_and_outputs_may_span_buffers() {
    let maps = Maps::new(cramped(), &sites(10_000, [20, 60, 60]), down());
    check::<f32>(&maps, 41);
    check::<f16>(&maps, 61);
}

#[test]
fn more_lines_than_one_pass_and_more_elements_than_one_axis_of_workgroups() {
    check::<f32>(&Maps::new(device(), &sites(3, [1, 2, 2]), PairsOptions::new(Submanifold, [1, 257, 257])), 1);
    let maps = Maps::new(device(), &sites(2100, [9, 40, 40]), PairsOptions::new(Submanifold, [1; 3]));
    let features = Array2::from_shape_fn((2100, 8192), |(row, channel)| (row * 8192 + channel) as f32);
    let input = SparseArray::new(maps.on_cpu.input_sites().clone(), features);
    assert!(device().sparse_max_pool(&input, &maps.on_device).unwrap().features == input.features);
    assert!(device().sparse_max_pool_backward(&input.features, &input, &maps.on_device).unwrap() == input.features);
}

#[test]
fn a_gradient_of_another_shape_is_refused() {
    let maps = Maps::new(device(), &sites(20, [5, 6, 7]), down());
    let (input, good) = (maps.input::<f32>(3), rows_for::<f32>(5, maps.on_cpu.output_sites(), 3));
    for grads in [good.slice(s![1.., ..]), good.slice(s![.., 1..])] {
        let on_device = device().sparse_max_pool_backward(&grads, &input, &maps.on_device);
        assert_refused(on_device, cpu::sparse_max_pool_backward(&grads, &input, &maps.on_cpu), &["grad_output"]);
    }
}
