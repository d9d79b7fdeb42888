//! NaN reaches exactly the outputs that it reaches in the references.

use anyops::ndarray::{Array1, Array2, Array4, ArrayRef, Dimension, array, s};
use anyops::{
    ConvKind, ConvOptions, CorrelationMethod, CorrelationOptions, PairsOptions, Sites, SparseArray, cpu, f16,
};
use anyops::{RoiAlignOptions, RoiPoolOptions, VoxelizeOptions};
use anyops_synthetic::Generator;

use crate::common::{Feature, assert_same, both_devices, device};
use crate::odd::assert_close_where_unmarked;
use crate::sparse_common::{Maps, eighths, sites};

#[track_caller]
fn assert_same_nans<T: Feature, D: Dimension>(got: &ArrayRef<T, D>, wanted: &ArrayRef<T, D>) {
    let nans = |array: &ArrayRef<T, D>| array.mapv(|value| value.into().is_nan());
    assert!(nans(wanted).iter().any(|&is_nan| is_nan), "the test should reach an output");
    assert_same(&nans(got), &nans(wanted));
    assert_close_where_unmarked(got, wanted);
}

#[test]
fn a_nan_weight_shows_through_relu() {
    let input = SparseArray::new(Sites::new(array![[0, 0]], 1, [1]), array![[-0.5_f32]]);
    let map = device().site_map(&input.sites, PairsOptions::new(ConvKind::Submanifold, [1])).unwrap();
    let output = device().sparse_conv(&input, &map, &array![[[f32::NAN]]], ConvOptions::new().relu(true)).unwrap();
    assert!(output.features[[0, 0]].is_nan());
}

#[test]
fn convolutions_give_nan_where_a_weight_feature_or_bias_is() {
    fn of<T: Feature>(rows: usize, [inputs, outputs]: [usize; 2]) {
        let side = 2 * (rows as f32).cbrt() as usize;
        for device in both_devices() {
            let maps = Maps::new(device, &sites(rows, [side; 3]), PairsOptions::new(ConvKind::Submanifold, [1, 1, 3]));
            let (mut input, mut weight) = (maps.input::<T>(inputs), eighths::<T, _>(2, (outputs, 1, 1, 3, inputs)));
            weight[[1, 0, 0, 0, inputs - 1]] = T::from_f32(f32::NAN);
            weight[[outputs - 1, 0, 0, 2, 0]] = T::from_f32(-f32::NAN);
            input.features[[7, 1]] = T::from_f32(f32::NAN);
            let bias = Array1::from_shape_fn(outputs, |column| if column == 2 { -f32::NAN } else { 0.5 });
            let options = ConvOptions::new().bias(&bias).relu(true);
            let got = device.sparse_conv(&input, &maps.on_device, &weight, options.clone()).unwrap();
            assert_same_nans(
                &got.features,
                &cpu::sparse_conv(&input, &maps.on_cpu, &weight, options).unwrap().features,
            );
            if rows < 1000 {
                let mut grad: Array2<T> = eighths(3, (rows, outputs));
                grad[[9, 0]] = T::from_f32(f32::NAN);
                let got = device.sparse_conv_backward(&grad, &input, &maps.on_device, &weight).unwrap();
                let wanted = cpu::sparse_conv_backward(&grad, &input, &maps.on_cpu, &weight).unwrap();
                assert_same_nans(&got.features, &wanted.features);
                assert_same_nans(&got.weight, &wanted.weight);
                assert_same_nans(&got.bias, &wanted.bias);
            }
        }
    }
    of::<f32>(300, [3, 5]);
    of::<f16>(300, [16, 80]);
    // So many rows take another kernel, and on the second device several passes.
    of::<f32>(1 << 15, [16, 33]);
}

#[test]
fn nan_of_either_sign_wins_a_sparse_maximum_wherever_it_stands() {
    let sites = Sites::new(array![[0, 0], [0, 1], [0, 2]], 1, [3]);
    let maps = Maps::new(device(), &sites, PairsOptions::new(ConvKind::Regular, [3]));
    let nan = f32::NAN;
    let input = SparseArray::new(sites, array![[nan, 9.0, 1.0, 1.0], [1.0, -nan, nan, 3.0], [2.0, 1.0, -nan, 2.0]]);
    let wanted = array![[nan, nan, nan, 3.0]];
    assert_same_nans(&device().sparse_max_pool(&input, &maps.on_device).unwrap().features, &wanted);
    assert_same_nans(&cpu::sparse_max_pool(&input, &maps.on_cpu).unwrap().features, &wanted);
    let grad = array![[1.0, 2.0, 3.0, nan]];
    let wanted = array![[1.0, 0.0, 0.0, 0.0], [0.0, 2.0, 3.0, nan], [0.0; 4]];
    assert_same_nans(&device().sparse_max_pool_backward(&grad, &input, &maps.on_device).unwrap(), &wanted);
    assert_same_nans(&cpu::sparse_max_pool_backward(&grad, &input, &maps.on_cpu).unwrap(), &wanted);
}

#[test]
fn rois_average_nan_in_and_hand_it_back_but_it_never_wins_their_maximum() {
    let mut features: Array4<f32> = Generator::new(1).noise((1, 4, 8, 8));
    features[[0, 1, 2, 2]] = f32::NAN;
    let (rois, align, pool) =
        (array![[0.0, 0.3, 0.3, 6.9, 6.9]], RoiAlignOptions::new([2, 2]), RoiPoolOptions::new([2, 2]));
    let grad = cpu::roi_align(&features, &rois, align.clone()).unwrap();
    assert_same_nans(&device().roi_align(&features, &rois, align.clone()).unwrap(), &grad);
    let wanted = cpu::roi_align_backward(&grad, [1, 4, 8, 8], &rois, align.clone()).unwrap();
    assert_same_nans(&device().roi_align_backward(&grad, [1, 4, 8, 8], &rois, align).unwrap(), &wanted);
    let wanted = cpu::roi_pool(&features, &rois, pool.clone()).unwrap();
    assert_same(&device().roi_pool(&features, &rois, pool.clone()).unwrap(), &wanted);
    let wanted = cpu::roi_pool_backward(&grad, &features, &rois, pool.clone()).unwrap();
    assert_same_nans(&device().roi_pool_backward(&grad, &features, &rois, pool).unwrap(), &wanted);
}

#[test]
fn correlation_and_voxel_means_keep_nan() {
    let mut maps: Array4<f32> = Generator::new(2).noise((1, 3, 6, 6));
    maps[[0, 1, 2, 2]] = f32::NAN;
    let coords = Array4::from_shape_fn((1, 2, 6, 6), |(_, axis, y, x)| [x, y][axis] as f32 * 0.75 + 0.125);
    for method in [CorrelationMethod::Volume, CorrelationMethod::OnDemand] {
        let options = CorrelationOptions::new(1, 1).method(method);
        let wanted = cpu::correlation(&maps, &maps, &coords, options.clone()).unwrap();
        assert_same_nans(&device().correlation(&maps, &maps, &coords, options).unwrap(), &wanted);
    }

    let points = array![[0.5, 0.5, 0.5, 1.0, f32::NAN], [0.25, 0.5, 0.5, f32::NAN, 1.0]];
    let options = VoxelizeOptions::new([1.0; 3], [0.0, 0.0, 0.0, 1.0, 1.0, 1.0], 2, 1);
    let means = device().voxelize(&points, options).unwrap().means;
    assert_same_nans(&means.slice(s![0, ..]), &array![0.375, 0.5, 0.5, f32::NAN, f32::NAN]);
}
