use anyops::ConvKind::{Regular, Submanifold};
use anyops::ndarray::{Array1, Array2, Array5, ArrayD, Axis, IxDyn, array, concatenate, s};
use anyops::{
    ConvOptions, Duplicates, ErrorKind, PairsOptions, Sites, SparseArray, SparseTensor, VoxelizeOptions, cpu, f16,
};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{Feature, assert_close, assert_refused, assert_same, cramped, device, open, seeded};
use crate::sparse_common::{Maps, down, eighths, rows_for, same, sites, up, window};

/// `shape` is that of the weight.
fn check_forward<T: Feature>(maps: &Maps<'_>, shape: &[usize]) -> Array2<T> {
    let (input, weight) = (maps.input::<T>(shape[shape.len() - 1]), eighths(2, shape));
    let (scale, bias) = (eighths(3, shape[0]), eighths(4, shape[0]));
    let options = ConvOptions::new().scale(&scale).bias(&bias).relu(shape[0] % 2 == 1);
    let wanted = cpu::sparse_conv(&input, &maps.on_cpu, &weight, options.clone()).unwrap();
    let got = maps.device.sparse_conv(&input, &maps.on_device, &weight, options).unwrap();
    assert_same(got.sites.coords(), wanted.sites.coords());
    assert_eq!(got.sites.spatial_shape(), wanted.sites.spatial_shape());
    assert_close(&got.features, &wanted.features);
    got.features
}

fn check<T: Feature>(maps: &Maps<'_>, shape: &[usize]) {
    check_forward::<T>(maps, shape);
    let (input, weight) = (maps.input::<T>(shape[shape.len() - 1]), eighths(2, shape));
    let grad_output = rows_for(5, maps.on_cpu.output_sites(), shape[0]);
    let wanted = cpu::sparse_conv_backward(&grad_output, &input, &maps.on_cpu, &weight).unwrap();
    let got = maps.device.sparse_conv_backward(&grad_output, &input, &maps.on_device, &weight).unwrap();
    assert_close(&got.features, &wanted.features);
    assert_close(&got.weight, &wanted.weight);
    assert_close(&got.bias, &wanted.bias);
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn matches_the_reference(
        count in prop_oneof![1..9_usize, 60..70_usize],
        kernel in prop::sample::select(vec![same(), down(), up(), same().dilation([1, 2, 3])]),
        is_inverse: bool,
        channels in prop::array::uniform2(prop::sample::select(&[1, 3, 4, 16, 18, 32, 64, 67][..])),
    ) {
        let maps = Maps::new(device(), &sites(count, [5, 6, 7]), kernel);
        check::<f32>(&if is_inverse { maps.inverse() } else { maps }, &[channels[0], 3, 3, 3, channels[1]]);
    }
}

#[test]
fn f16_with_channels_that_matrices_tile_and_with_others() {
    let sites = sites(100, [5, 6, 7]);
    for (kernel, [out_channels, in_channels]) in [(same(), [80, 64]), (down(), [48, 96]), (same(), [5, 3])] {
        check::<f16>(&Maps::new(device(), &sites, kernel), &[out_channels, 3, 3, 3, in_channels]);
    }
    check::<f16>(&Maps::new(cramped(), &sites, down()), &[5, 3, 3, 3, 3]);
}

#[test]
fn narrow_layers_with_more_links_than_one_stage_holds() {
    let maps = Maps::new(device(), &sites(600, [5, 9, 9]), PairsOptions::new(Submanifold, [1, 1, 3]));
    check::<f32>(&maps, &[16, 1, 1, 3, 16]);
    check::<f32>(&maps, &[13, 1, 1, 3, 30]);
    check::<f16>(&maps, &[32, 1, 1, 3, 16]);
}

#[test]
fn wide_layers_in_each_shape_of_tile() {
    let maps = Maps::new(device(), &sites(900, [9, 14, 14]), PairsOptions::new(Submanifold, [1, 1, 3]));
    for [out_channels, in_channels] in [[128, 72], [128, 128], [64, 48], [50, 64], [32, 32]] {
        check::<f32>(&maps, &[out_channels, 1, 1, 3, in_channels]);
    }
    check::<f16>(&maps, &[128, 1, 1, 3, 144]);
    check::<f16>(&maps, &[24, 1, 1, 3, 8]);
}

#[test]
fn inverse_equals_the_dense_transposed_convolution_at_the_first_sites() {
    let (sites, weight) = (sites(150, [6, 7, 8]), eighths::<f32, _>(2, (3, 3, 3, 3, 4)));
    let maps = Maps::new(device(), &sites, down()).inverse();
    let input = maps.input::<f32>(4);
    let mut dense = Array5::zeros((2, 3, 6, 7, 8));
    for (at, value) in cpu::sparse_to_dense(&input).unwrap().indexed_iter() {
        for ([i, j, k], [z, y, x]) in window([at[2], at[3], at[4]], &[6, 7, 8]) {
            dense.slice_mut(s![at[0], .., z, y, x]).scaled_add(*value, &weight.slice(s![.., i, j, k, at[1]]));
        }
    }
    let wanted = cpu::sparse_to_dense_backward(&dense, &sites).unwrap();
    let on_device = device().sparse_conv(&input, &maps.on_device, &weight, ConvOptions::new());
    for got in [on_device, cpu::sparse_conv(&input, &maps.on_cpu, &weight, ConvOptions::new())].map(Result::unwrap) {
        assert_same(got.sites.coords(), sites.coords());
        assert_same(&got.features, &wanted);
    }
}

#[test]
fn many_rows_are_sorted_by_their_links() {
    let sites = sites(33_000, [20, 100, 100]);
    let maps = Maps::new(device(), &sites, PairsOptions::new(Submanifold, [1, 3, 5]));
    check_forward::<f32>(&maps, &[67, 1, 3, 5, 32]);
    check_forward::<f16>(&maps, &[16, 1, 3, 5, 16]);
    check::<f32>(&Maps::new(device(), &sites, PairsOptions::new(Regular, [1, 2, 2]).stride([2; 3])), &[4, 1, 2, 2, 4]);
}

#[test]
#[ignore = "slow: 40,000 sites"]
fn an_order_serves_bands_that_cut_its_chunks_and_tables_in_parts() {
    let sites = sites(40_000, [20, 100, 100]);
    let maps = Maps::new(cramped(), &sites, PairsOptions::new(Submanifold, [1, 3, 7]));
    check_forward::<f32>(&maps, &[9, 1, 3, 7, 11]);
    check_forward::<f32>(&Maps::new(cramped(), &sites, PairsOptions::new(Submanifold, [1, 1, 5])), &[9, 1, 1, 5, 3]);
    let maps = Maps::new(cramped(), &sites, PairsOptions::new(Submanifold, [1, 1, 3]));
    check_forward::<f16>(&maps, &[33, 1, 1, 3, 16]);
}

#[test]
fn work_past_one_submission_and_one_axis_of_workgroups() {
    // On a software adapter, both gradients and the product each take several submissions.
    check::<f32>(&Maps::new(device(), &sites(700, [200; 3]), same().dilation([5; 3])), &[256, 3, 3, 3, 256]);
    let maps = Maps::new(device(), &sites(3, [1, 2, 2]), PairsOptions::new(Submanifold, [1, 769, 769]));
    check_forward::<f32>(&maps, &[1, 1, 769, 769, 1]);
}

#[test]
fn tables_features_and_outputs_may_span_buffers() {
    check::<f32>(&Maps::new(cramped(), &sites(10_000, [2000, 50, 50]), down()), &[3, 3, 3, 3, 3]);
    let maps = Maps::new(cramped(), &sites(2000, [9, 40, 40]), PairsOptions::new(Submanifold, [1, 1, 3]));
    check::<f32>(&maps, &[3, 1, 1, 3, 135]);
    check::<f16>(&maps, &[271, 1, 1, 3, 3]);
}

#[test]
fn long_sums_and_large_kernels() {
    let sites = sites(12, [2, 2, 2]);
    check_forward::<f32>(&Maps::new(device(), &sites, same()), &[4, 3, 3, 3, 2000]);
    check::<f32>(&Maps::new(device(), &sites, PairsOptions::new(Submanifold, [3, 7, 7])), &[4, 3, 7, 7, 4]);
}

#[test]
fn every_run_gives_the_same_bits() {
    let (sites, mut generator) = (sites(1500, [9, 20, 20]), Generator::new(6));
    let (input, weight) = (SparseArray::new(sites, generator.noise((1500, 4))), generator.noise((4, 3, 3, 3, 4)));
    let run = || {
        let map = device().site_map(&input.sites, down()).unwrap();
        let output = device().sparse_conv(&input, &map, &weight, ConvOptions::new()).unwrap().features;
        (device().sparse_conv_backward(&output, &input, &map, &weight).unwrap(), output)
    };
    assert!(run() == run());
}

#[test]
fn non_finite_values_harm_only_the_rows_that_they_reach() {
    fn of<T: Feature>() {
        // The second site has no left neighbour, and is no neighbour of the last.
        let sites = Sites::new(array![[0, 0, 0, 1], [0, 0, 0, 0], [0, 0, 0, 5]], 1, [1, 1, 8]);
        let maps = Maps::new(device(), &sites, PairsOptions::new(Submanifold, [1, 1, 3]));
        let (mut input, mut weight) = (maps.input::<T>(16), eighths::<T, _>(2, (16, 1, 1, 3, 16)));
        let wanted = cpu::sparse_conv(&input, &maps.on_cpu, &weight, ConvOptions::new()).unwrap().features;
        weight.slice_mut(s![.., .., .., 0, ..]).fill(T::from_f32(f32::NAN));
        input.features.row_mut(2).fill(T::from_f32(f32::INFINITY));
        let got = device().sparse_conv(&input, &maps.on_device, &weight, ConvOptions::new()).unwrap().features;
        assert_close(&got.row(1), &wanted.row(1));
    }
    of::<f32>();
    of::<f16>();
}

#[test]
fn later_rows_of_a_voxel_hold_the_bias_alone() {
    let once = sites(40, [5, 6, 7]);
    let twice =
        Sites::new(concatenate![Axis(0), *once.coords(), *once.coords()], 2, [5, 6, 7]).duplicates(Duplicates::First);
    let output = check_forward::<f32>(&Maps::new(device(), &twice, same()), &[4, 3, 3, 3, 4]);
    assert_eq!(output.row(40), eighths::<f32, _>(4, 4));
    check::<f32>(&Maps::new(device(), &twice, down()), &[4, 3, 3, 3, 4]);
}

#[test]
fn no_sites_or_no_links_give_empty_output_and_zero_gradients() {
    for kernel in [same(), down(), up()] {
        check::<f32>(&Maps::new(device(), &sites(0, [5, 6, 7]), kernel), &[4, 3, 3, 3, 4]);
    }
    let between_strides = Sites::new(array![[0, 1, 1, 1]], 1, [9; 3]);
    let maps = Maps::new(device(), &between_strides, PairsOptions::new(Regular, [1; 3]).stride([4; 3]));
    check::<f32>(&maps, &[4, 1, 1, 1, 4]);
    check::<f32>(&maps.inverse(), &[4, 1, 1, 1, 4]);
}

#[test]
fn a_network_on_a_huge_grid_runs_in_one_recording_and_little_room() {
    let points = Generator::new(7).voxels(1000, 1, &[4096; 3]).slice(s![.., 1..]).mapv(|cell| cell as f32);
    let grid = VoxelizeOptions::new([1.0; 3], [0.0, 0.0, 0.0, 4096.0, 4096.0, 4096.0], 1, 1000);
    let weight = eighths::<f32, _>(2, (3, 3, 3, 3, 3)).mapv(|value| value.abs() / 8.0);
    let kernels = [same(), down(), same(), down(), down(), down()];

    let (uploaded, mut recording) = (device().upload(&weight).unwrap(), device().record());
    let voxels = recording.voxelize(&device().upload(&points).unwrap(), grid.clone()).unwrap();
    let mut got = SparseTensor::new(Sites::new(voxels.site_coords, 1, [4096; 3]), voxels.means);
    for kernel in kernels.clone() {
        let map = recording.site_map(&got.sites, kernel).unwrap();
        got = recording.sparse_conv(&got, &map, &uploaded, ConvOptions::new()).unwrap();
        assert!(got.features.shape()[0] <= 8000, "the room for rows must not compound");
    }
    recording.finish().unwrap();

    let voxels = cpu::voxelize(&points, grid).unwrap();
    let mut wanted = SparseArray::new(Sites::new(voxels.site_coords, 1, [4096; 3]), voxels.means);
    for kernel in kernels {
        let map = cpu::site_map(&wanted.sites, kernel).unwrap();
        wanted = cpu::sparse_conv(&wanted, &map, &weight, ConvOptions::new()).unwrap();
    }
    assert_same(got.download().unwrap().sites.coords(), wanted.sites.coords());
    assert_close(&got.download().unwrap().features, &wanted.features);
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn the_room_for_sites_holds_all_that_a_chain_of_kernels_makes(
        start in prop::array::uniform3(100..120),
        // Whether transposed, then kernel size, stride, padding and dilation.
        chain in prop::collection::vec((any::<bool>(), 1..4_usize, 1..4_usize, 0..2_usize, 1..3_usize), 2..4),
    ) {
        let mut wanted = Sites::new(array![[0, start[0], start[1], start[2]]], 1, [200; 3]);
        let (mut got, mut recording) = (device().upload_sites(&wanted).unwrap(), device().record());
        for (is_transposed, size, stride, padding, dilation) in chain {
            let kind = if is_transposed { anyops::ConvKind::Transposed } else { Regular };
            let kernel = PairsOptions::new(kind, [size; 3]).stride([1, 1, stride]);
            let kernel = kernel.padding([padding; 3]).dilation([dilation; 3]);
            got = recording.site_map(&got, kernel.clone()).unwrap().output_sites().clone();
            wanted = cpu::site_map(&wanted, kernel).unwrap().output_sites().clone();
        }
        recording.finish().unwrap();
        assert_same(got.download().unwrap().coords(), wanted.coords());
    }
}

#[test]
fn a_thousand_sites_on_a_huge_grid_need_a_few_megabytes() {
    let device = open(anyops::DeviceOptions::new());
    check_forward::<f32>(&Maps::new(&device, &sites(1000, [4096; 3]), down()), &[16, 3, 3, 3, 16]);
    let peak = device.memory_use().peak;
    assert!(peak < 3 << 20, "{peak} bytes");
}

#[test]
fn too_little_room_for_sites_is_reported_with_the_number_needed() {
    for shape in [[9, 20, 20], [4096; 3]] {
        let sites = sites(300, shape);
        let needed = cpu::site_map(&sites, down()).unwrap().output_sites().coords().nrows();
        check_forward::<f32>(&Maps::new(device(), &sites, down().max_sites(needed)), &[4, 3, 3, 3, 4]);

        let mut recording = device().record();
        let short = recording.site_map(&device().upload_sites(&sites).unwrap(), down().max_sites(needed - 1)).unwrap();
        recording.site_map(short.output_sites(), same()).unwrap();
        let error = recording.finish();
        assert_eq!(error.as_ref().unwrap_err().kind(), ErrorKind::TooLarge);
        assert_refused(
            error,
            cpu::site_map(&sites, down().max_sites(needed - 1)).map(drop),
            &["max_sites", &needed.to_string()],
        );
    }
}

#[test]
fn rows_that_only_the_device_has_counted_are_checked_there() {
    let (sites, weight) = (sites(50, [5, 6, 7]), Array5::<f32>::zeros((4, 3, 3, 3, 4)));
    let (input, map) =
        (SparseArray::new(sites.clone(), Array2::zeros((50, 4))), cpu::site_map(&sites, down()).unwrap());
    for rows in [1, 5000] {
        let grad_output = Array2::zeros((rows, 4));
        let (uploaded, mut recording) = (device().upload_sparse(&input).unwrap(), device().record());
        let pending = recording.site_map(&uploaded.sites, down()).unwrap();
        let [grads, weights] =
            [grad_output.view().into_dyn(), weight.view().into_dyn()].map(|array| device().upload(&array).unwrap());
        recording.sparse_conv_backward(&grads, &uploaded, &pending, &weights).unwrap();
        let on_cpu = cpu::sparse_conv_backward(&grad_output, &input, &map, &weight).map(drop);
        assert_refused(recording.finish(), on_cpu, &["grad_output", "one row for each"]);
    }
}

#[test]
fn a_map_of_an_unfinished_recording_is_refused() {
    let input = device().upload_sparse(&SparseArray::new(sites(9, [5, 6, 7]), Array2::<f32>::zeros((9, 4)))).unwrap();
    let map = device().record().site_map(&input.sites, same()).unwrap();
    assert!(
        device().record().sparse_max_pool(&input, &map).unwrap_err().to_string().contains("map comes from another")
    );
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let maps = Maps::new(device(), &sites(9, [5, 6, 7]), same());
    let (good, long) = (maps.input::<f32>(4), Array1::zeros(3));
    let with = |shape| SparseArray::new(good.sites.clone(), Array2::zeros(shape));
    let elsewhere = SparseArray::new(sites(9, [5, 6, 8]), good.features.clone());
    let none = ConvOptions::new;
    for (input, shape, options, word) in [
        (&with((8, 4)), &[2, 3, 3, 3, 4][..], none(), "features"),
        (&with((9, 0)), &[2, 3, 3, 3, 0], none(), "features"),
        (&elsewhere, &[2, 3, 3, 3, 4], none(), "spatial_shape"),
        (&good, &[2, 3, 3, 3, 5], none(), "weight"),
        (&good, &[2, 3, 3, 1, 4], none(), "weight"),
        (&good, &[0, 3, 3, 3, 4], none(), "weight"),
        (&good, &[], none(), "weight"),
        (&good, &[2, 3, 3, 3, 4], none().bias(&long), "bias"),
        (&good, &[2, 3, 3, 3, 4], none().scale(&long), "scale"),
    ] {
        let weight = ArrayD::zeros(IxDyn(shape));
        let on_device = device().sparse_conv(input, &maps.on_device, &weight, options.clone());
        assert_refused(on_device, cpu::sparse_conv(input, &maps.on_cpu, &weight, options), &[word]);
    }
    let (grad_output, weight) = (Array2::zeros((9, 3)), Array5::zeros((2, 3, 3, 3, 4)));
    let on_device = device().sparse_conv_backward(&grad_output, &good, &maps.on_device, &weight);
    assert_refused(on_device, cpu::sparse_conv_backward(&grad_output, &good, &maps.on_cpu, &weight), &["grad_output"]);
}

#[test]
fn a_residual_is_added_before_the_relu() {
    fn check<T: Feature + PartialEq>(maps: &Maps<'_>, channels: usize) {
        let (input, weight) = (maps.input::<T>(3), eighths::<T, _>(2, [channels, 3, 3, 3, 3]));
        let (residual, bias) = (rows_for::<T>(6, maps.on_cpu.output_sites(), channels), eighths(4, channels));
        let options = ConvOptions::new().bias(&bias);
        let mut wanted = cpu::sparse_conv(&input, &maps.on_cpu, &weight, options.clone()).unwrap().features;
        wanted.zip_mut_with(&residual, |sum, &value| *sum = T::from_f32(((*sum).into() + value.into()).max(0.0)));
        let on_cpu =
            |residual| cpu::sparse_conv_residual(&input, &maps.on_cpu, &weight, residual, options.clone().relu(true));
        let on_device = |residual| {
            maps.device.sparse_conv_residual(&input, &maps.on_device, &weight, residual, options.clone().relu(true))
        };
        assert_same(&on_cpu(&residual).unwrap().features, &wanted);
        assert_same(&on_device(&residual).unwrap().features, &wanted);
        assert_refused(on_device(&input.features), on_cpu(&input.features), &["residual"]);
    }
    check::<f32>(&Maps::new(device(), &sites(70, [5, 6, 7]), down()), 5);
    check::<f16>(&Maps::new(cramped(), &sites(9001, [20, 30, 40]), same()), 67);
}
