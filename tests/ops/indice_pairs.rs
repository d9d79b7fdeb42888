use anyops::ConvKind::{Regular, Submanifold, Transposed};
use anyops::ndarray::{Array2, Axis, array, concatenate, s};
use anyops::{Device, Duplicates, PairsOptions, PairsOutput, cpu};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{assert_refused, assert_same, both_devices, cramped, device, seeded};

fn check(device: &Device, coords: &Array2<i32>, batch: usize, shape: &[usize], options: &PairsOptions) -> PairsOutput {
    let wanted = cpu::indice_pairs(coords, batch, shape, options.clone()).unwrap();
    let got = device.indice_pairs(coords, batch, shape, options.clone()).unwrap();
    assert_same(&got.out_coords, &wanted.out_coords);
    assert_same(&got.pair_counts, &wanted.pair_counts);
    assert_same(&got.pairs, &wanted.pairs);
    assert_eq!(got.out_shape, wanted.out_shape);
    got
}

fn downsample() -> PairsOptions {
    PairsOptions::new(Regular, [3; 3]).stride([2; 3]).padding([1; 3])
}

fn each_kind() -> [PairsOptions; 3] {
    [PairsOptions::new(Submanifold, [3; 3]), downsample(), PairsOptions::new(Transposed, [2; 3]).stride([2; 3])]
}

/// Size, kernel, stride, padding, dilation and output padding.
type AxisOptions = (usize, usize, usize, usize, usize, usize);

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn matches_the_reference(
        seed: u64,
        count in prop_oneof![1..20_usize, 250..260_usize, 2040..2060_usize],
        batch in 1..4_usize,
        kind in prop::sample::select(&[Submanifold, Regular, Transposed][..]),
        // Huge grids are sorted, the others not.
        axes in prop::collection::vec(
            (prop_oneof![3 => 13..40_usize, 1 => Just(100_000_000)], 1..4_usize, 1..5_usize, 0..3_usize, 1..5_usize, 0..2_usize),
            1..5,
        ),
    ) {
        let list = |pick: fn(&AxisOptions) -> usize| axes.iter().map(pick).collect::<Vec<_>>();
        let kernel = if kind == Submanifold { list(|axis| axis.1 | 1) } else { list(|axis| axis.1) };
        let options = PairsOptions::new(kind, kernel)
            .stride(list(|axis| axis.2))
            .padding(list(|axis| axis.3))
            .dilation(list(|axis| axis.4))
            .output_padding(list(|axis| axis.5));
        let shape = list(|axis| axis.0);
        check(device(), &Generator::new(seed).voxels(count, batch, &shape), batch, &shape, &options);
    }
}

#[test]
fn a_strided_kernel_on_a_line() {
    let options = PairsOptions::new(Regular, [3]).stride([2]).padding([1]);
    let found = check(device(), &array![[0, 3], [0, 0], [0, 2]], 1, &[6], &options);
    assert_eq!((found.out_coords, found.out_shape), (array![[0, 0], [0, 1], [0, 2]], vec![3]));
    let wanted = array![[[0, -1, -1], [1, 2, -1], [0, -1, -1]], [[2, -1, -1], [0, 1, -1], [1, -1, -1]]];
    assert_eq!(found.pairs, wanted);
}

#[test]
fn tables_lists_and_sites_may_span_buffers() {
    // The second grid is too large for a bitmap.
    for shape in [[20, 100, 100], [2000, 1000, 1000]] {
        let coords = Generator::new(1).voxels(12_000, 2, &shape);
        each_kind().iter().for_each(|options| _ = check(cramped(), &coords, 2, &shape, options));
    }
}

#[test]
fn grids_past_32_and_64_bits_keep_their_order() {
    let last = i32::MAX - 1;
    let coords = array![
        [last, last, 0, 0, last],
        [0, last, last, last, last],
        [last, 0, 0, 1, 0],
        [last, 0, 0, 0, 1],
        [0, 0, 0, 0, 0]
    ];
    let (batch, shape) = (i32::MAX as usize, [i32::MAX as usize; 4]);
    for device in both_devices() {
        for kind in [Submanifold, Regular, Transposed] {
            check(device, &coords, batch, &shape, &PairsOptions::new(kind, [3; 4]).padding([1; 4]));
        }
    }
}

#[test]
fn voxels_on_a_lattice_do_not_collide() {
    for steps in [[1, 1, 1], [1 << 25, 1 << 10, 1 << 17], [1 << 25; 3]] {
        let coords = Array2::from_shape_fn((1 << 15, 4), |(row, axis)| {
            [0, row % 32 * steps[0], row / 32 % 32 * steps[1], row / 1024 * steps[2]][axis] as i32
        });
        let found =
            check(device(), &coords, 1, &[1 << 30; 3], &PairsOptions::new(Submanifold, [1, 1, 3]).dilation(steps));
        assert_eq!(found.pair_counts, array![31 << 10, 32 << 10, 31 << 10]);
    }
}

#[test]
fn more_rows_than_one_submission_takes() {
    // On a software adapter. With this many, each invocation also clears its own row of the table.
    let coords = Generator::new(6).voxels(160_000, 1, &[40, 400, 400]);
    check(device(), &coords, 1, &[40, 400, 400], &PairsOptions::new(Submanifold, [3; 3]));
    check(device(), &coords, 1, &[40, 400, 400], &PairsOptions::new(Regular, [1, 2, 3]).stride([2; 3]));
}

#[test]
#[ignore = "slow: enormous kernels"]
fn kernels_with_more_offsets_than_one_axis_of_workgroups() {
    let coords = Generator::new(2).voxels(3, 1, &[300, 300]);
    for kind in [Submanifold, Regular] {
        check(device(), &coords, 1, &[300, 300], &PairsOptions::new(kind, [257, 257]).padding([128; 2]));
    }
}

#[test]
fn only_the_first_row_of_a_voxel_is_read_if_asked() {
    let once = Generator::new(3).voxels(700, 1, &[9, 20, 20]);
    let coords = concatenate![Axis(0), once.slice(s![..;-2, ..]), once, once.slice(s![..5, ..])];
    for options in each_kind() {
        check(device(), &coords, 1, &[9, 20, 20], &options.duplicates(Duplicates::First));
    }
    let options = PairsOptions::new(Submanifold, [3]).duplicates(Duplicates::First);
    assert_eq!(check(device(), &Array2::zeros((100_000, 2)), 1, &[4], &options).pair_counts, array![0, 1, 0]);
}

#[test]
fn layers_chain_in_one_recording() {
    let coords = Generator::new(4).voxels(3000, 2, &[21, 60, 60]);
    let mut recording = device().record();
    let mut sites = (device().upload(&coords).unwrap(), vec![21, 60, 60]);
    let layers = [downsample(), PairsOptions::new(Submanifold, [3; 3]), downsample()].map(|options| {
        let found = recording.indice_pairs(&sites.0, 2, &sites.1, options.clone()).unwrap();
        sites = (found.out_coords.clone(), found.out_shape.clone());
        (options, found)
    });
    recording.finish().unwrap();

    let mut sites = (coords, vec![21, 60, 60]);
    for (options, got) in layers {
        let wanted = cpu::indice_pairs(&sites.0, 2, &sites.1, options).unwrap();
        assert_same(&got.out_coords.download().unwrap(), &wanted.out_coords.view().into_dyn());
        assert_same(&got.pairs.download().unwrap(), &wanted.pairs.view().into_dyn());
        sites = (wanted.out_coords, wanted.out_shape);
    }
}

#[test]
fn no_voxels_or_no_links_give_empty_output() {
    for options in each_kind() {
        let found = check(device(), &Array2::zeros((0, 4)), 1, &[8; 3], &options);
        assert_eq!((found.out_coords.dim(), found.pair_counts.sum()), ((0, 4), 0));
    }
    for size in [9, 1 << 30] {
        let between_strides = PairsOptions::new(Regular, [1]).stride([4]);
        assert_eq!(check(device(), &array![[0, 1], [0, 6]], 1, &[size], &between_strides).out_coords.nrows(), 0);
    }
}

#[test]
fn bad_voxels_are_refused_by_row() {
    let good = Generator::new(5).voxels(600, 2, &[8, 9, 10]);
    let twice = good.row(7).to_vec();
    for (voxel, words) in [
        (vec![2, 0, 0, 0], ["row 300", "[2, 0, 0, 0]", "batch_size"]),
        (vec![0, 0, 9, 0], ["row 300", "[0, 0, 9, 0]", "spatial_shape"]),
        (vec![0, 0, 0, i32::MIN], ["row 300", "-2147483648", "coords"]),
        (twice, ["row 300", "duplicate", "coords"]),
    ] {
        let mut coords = good.clone();
        coords.slice_mut(s![300..;100, ..]).assign(&anyops::ndarray::aview1(&voxel));
        for options in each_kind() {
            let on_device = device().indice_pairs(&coords, 2, &[8, 9, 10], options.clone());
            assert_refused(on_device, cpu::indice_pairs(&coords, 2, &[8, 9, 10], options), &words);
        }
    }
}

#[test]
fn bad_options_are_refused_by_name() {
    let coords = array![[0, 1, 1]];
    let regular = || PairsOptions::new(Regular, [3, 3]);
    for (shape, options, word) in [
        (&[8][..], PairsOptions::new(Regular, [3]), "coords"),
        (&[], regular(), "spatial_shape"),
        (&[8, 0], regular(), "spatial_shape"),
        (&[8, 2], regular().stride([2, 2]), "spatial_shape"),
        (&[2, 2], PairsOptions::new(Transposed, [1, 1]).padding([1, 1]), "spatial_shape"),
        (&[8, usize::MAX], regular(), "spatial_shape"),
        (&[8, 8], PairsOptions::new(Submanifold, [3, 2]), "kernel_size"),
        (&[8, 8], PairsOptions::new(Regular, [3]), "kernel_size"),
        (&[8, 8], PairsOptions::new(Transposed, [1 << 20; 2]), "kernel_size"),
        (&[8, 8], regular().stride([1, 0]), "stride"),
        (&[8, 8], regular().dilation([0, 1]), "dilation"),
        (&[8, 8], regular().padding([1 << 30; 2]), "padding"),
    ] {
        let on_device = device().indice_pairs(&coords, 1, shape, options.clone());
        assert_refused(on_device, cpu::indice_pairs(&coords, 1, shape, options), &[word]);
    }
}
