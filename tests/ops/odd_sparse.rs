//! The sparse ops on raw bit patterns and odd strides. Device and reference must agree, or refuse alike.

use anyops::ConvKind::{Regular, Submanifold, Transposed};
use anyops::ndarray::{Array2, ArrayD, Axis, Ix2, s};
use anyops::{
    AtCapacity, ConvOptions, Device, Duplicates, PairsOptions, Sites, SparseArray, VoxelizeOptions, cpu, f16,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::common::{Feature, assert_same, both_devices, device, seeded};
use crate::odd::{Sprinkle, Strided, agree, assert_close_where_unmarked, count, marked, option, signed_odd, sprinkle};

const LONGEST: usize = i32::MAX as usize;

#[derive(Clone, Debug)]
struct Cloud {
    coords: Strided<i32, Ix2>,
    batch_size: usize,
    shape: Vec<usize>,
    duplicates: Duplicates,
}

impl Cloud {
    fn sites(&self) -> Sites {
        Sites::new(self.coords.view().to_owned(), self.batch_size, &self.shape[..]).duplicates(self.duplicates)
    }
}

prop_compose! {
    /// Voxels at both ends of each axis, where sums overflow. At times one coordinate is any integer.
    fn cloud(axes: usize, sizes: &'static [usize])(
        batch_size in count(&[1, 2]),
        shape in vec(count(sizes), axes),
        steps in vec(-3..3_i64, 0..24 * (1 + axes)),
        stray in prop::option::weighted(0.15, prop_oneof![select(&[i32::MIN, -1, i32::MAX][..]), any::<i32>()]),
        duplicates in select(&[Duplicates::First, Duplicates::First, Duplicates::Error][..]),
        style: u32,
    ) -> Cloud {
        let extents = [&[batch_size], &shape[..]].concat();
        let mut coords = Array2::from_shape_fn((steps.len() / (1 + axes), 1 + axes), |(row, axis)| {
            steps[row * (1 + axes) + axis].rem_euclid(extents[axis].clamp(1, LONGEST) as i64) as i32
        });
        coords.iter_mut().skip(style as usize % 16).zip(stray).for_each(|(at, stray)| *at = stray);
        Cloud { coords: Strided::new(coords, style), batch_size, shape, duplicates }
    }
}

prop_compose! {
    fn kernel(axes: usize)(
        kind in select(&[Submanifold, Regular, Transposed][..]),
        size in vec(prop_oneof![40 => select(&[1, 3, 3, 3, 2][..]), 1 => select(&[0, 1 << 21, usize::MAX][..])], axes),
        stride in vec(count(&[1, 1, 2, 3, 65_535]), axes),
        padding in vec(count(&[0, 1, 1, 2, 1 << 29]), axes),
        dilation in vec(count(&[1, 1, 1, 2, 3, (1 << 29) - 1]), axes),
        output_padding in vec(count(&[0, 1]), axes),
        max_sites in count(&[20, usize::MAX, usize::MAX]),
    ) -> (PairsOptions, Vec<usize>) {
        let options = PairsOptions::new(kind, &size[..]).stride(stride).padding(padding).dilation(dilation);
        (options.output_padding(output_padding).max_sites(max_sites), size)
    }
}

fn cloud_and_kernel() -> impl Strategy<Value = (Cloud, (PairsOptions, Vec<usize>))> {
    select(&[1, 1, 2, 2, 3, 4][..]).prop_flat_map(|axes| (cloud(axes, &[5, 8, 32_768, 1 << 30, LONGEST]), kernel(axes)))
}

fn check_layers<T: Feature>(
    (device, map, on_cpu): (&Device, &anyops::SiteMap, &cpu::SiteMap),
    kernel_size: &[usize],
    [features, weight, grads]: &[Sprinkle; 3],
) {
    let (sites, rows) = (on_cpu.input_sites(), on_cpu.output_sites().coords().nrows());
    let input = SparseArray::new(sites.clone(), features.over::<T, _>((sites.coords().nrows(), 3)).view().to_owned());
    let (vector, weight) = (weight.over(3), weight.over::<T, _>([&[3], kernel_size, &[3]].concat()));
    let (vector, grads) = (vector.view().to_owned(), grads.over::<T, _>((rows, 3)));
    let (weight, grads) = (weight.view(), grads.view());
    let (tame_input, tame_vector) = (SparseArray::new(sites.clone(), marked(&input.features)), marked(&vector));

    let [options, tame_options] = [&vector, &tame_vector].map(|vector| ConvOptions::new().scale(vector).bias(vector));
    let got = device.sparse_conv(&input, map, &weight, options).unwrap();
    let wanted = cpu::sparse_conv(&tame_input, on_cpu, &marked(&weight), tame_options).unwrap();
    assert_same(got.sites.coords(), wanted.sites.coords());
    assert_close_where_unmarked(&got.features, &wanted.features);
    let got = device.sparse_conv_backward(&grads, &input, map, &weight).unwrap();
    let wanted = cpu::sparse_conv_backward(&marked(&grads), &tame_input, on_cpu, &marked(&weight)).unwrap();
    assert_close_where_unmarked(&got.features, &wanted.features);
    assert_close_where_unmarked(&got.weight, &wanted.weight);
    assert_close_where_unmarked(&got.bias, &wanted.bias);

    // Only NaN leaves a winner open.
    let ordered = (0..3).filter(|&channel| input.features.column(channel).iter().all(|&value| !value.into().is_nan()));
    let ordered: Vec<_> = ordered.collect();
    let got = [
        device.sparse_max_pool(&input, map).unwrap().features,
        device.sparse_max_pool_backward(&grads, &input, map).unwrap(),
    ];
    let wanted = [
        cpu::sparse_max_pool(&input, on_cpu).unwrap().features,
        cpu::sparse_max_pool_backward(&marked(&grads), &input, on_cpu).unwrap(),
    ];
    for (got, wanted) in got.iter().zip(&wanted) {
        assert_close_where_unmarked(&got.select(Axis(1), &ordered), &wanted.select(Axis(1), &ordered));
    }
}

fn check_dense<T: Feature>(device: &Device, sites: &Sites, sprinkle: &Sprinkle) {
    let rows = sprinkle.over::<T, _>((sites.coords().nrows(), 2));
    let rows = rows.view();
    let close = |got: ArrayD<T>, wanted: ArrayD<T>| assert_close_where_unmarked(&got, &wanted);
    let input = SparseArray::new(sites.clone(), rows.to_owned());
    agree(device.sparse_to_dense(&input), cpu::sparse_to_dense(&input), close);
    agree(device.dense_to_sparse_backward(&rows, sites), cpu::dense_to_sparse_backward(&rows, sites), close);

    let shape = [&[sites.batch_size(), 2], sites.spatial_shape()].concat();
    let dense = sprinkle.over::<T, _>(shape.iter().map(|&size| size.min(8)).collect::<Vec<_>>());
    let [got, wanted] =
        [device.sparse_to_dense_backward(&dense.view(), sites), cpu::sparse_to_dense_backward(&dense.view(), sites)];
    agree(got, wanted, |got, wanted| close(got.into_dyn(), wanted.into_dyn()));

    // With the noise gone, the odd values alone make the sites.
    let sparse =
        dense.view().mapv(|value| if (1e-4..2.0).contains(&value.into().abs()) { T::default() } else { value });
    for dense in [dense.view(), sparse.view()] {
        agree(device.dense_to_sparse(&dense), cpu::dense_to_sparse(&dense), |got, wanted| {
            assert_same(got.sites.coords(), wanted.sites.coords());
            close(got.features.into_dyn(), wanted.features.into_dyn());
        });
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn voxelize_agrees(
        values in vec(prop_oneof![signed_odd(), -1.0..3.0_f32, (0..3).prop_map(|whole| whole as f32)], 4 * 60),
        size in prop_oneof![3 => Just([1.0, 0.5, 2.0]), 1 => Just([1e38; 3]), 2 => prop::array::uniform3(option(&[1.0]))],
        low in prop::array::uniform3(option(&[0.0, -1.0])),
        high in prop_oneof![prop::array::uniform3(option(&[3.0])), Just([3.0; 3]), Just([f32::MAX; 3])],
        max_points in count(&[1, 7]),
        max_voxels in count(&[2, 50]),
        at_capacity in select(&[AtCapacity::Skip, AtCapacity::Stop][..]),
        style: u32,
    ) {
        let points = Strided::new(Array2::from_shape_vec((60, 4), values).unwrap(), style);
        let range = [low, high].concat().try_into().unwrap();
        let options = VoxelizeOptions::new(size, range, max_points, max_voxels).at_capacity(at_capacity);
        let on_device = device().voxelize(&points.view(), options.clone());
        agree(on_device, cpu::voxelize(&points.view(), options), |got, wanted| {
            assert_same(&got.site_coords, &wanted.site_coords);
            assert_same(&got.counts, &wanted.counts);
            assert_same(&got.voxels.mapv(f32::to_bits), &wanted.voxels.mapv(f32::to_bits));
            for ((voxel, column), &mean) in wanted.means.indexed_iter().filter(|(_, mean)| mean.is_finite()) {
                let largest = wanted.voxels.slice(s![voxel, .., column]).fold(1e-20, |most, value| value.abs().max(most));
                approx::assert_abs_diff_eq!(got.means[[voxel, column]], mean, epsilon = 1e-5 * largest);
            }
        });
    }

    #[test]
    fn indice_pairs_agree((cloud, (kernel, _)) in cloud_and_kernel()) {
        let (coords, kernel) = (cloud.coords.view(), kernel.duplicates(cloud.duplicates));
        let on_device = device().indice_pairs(&coords, cloud.batch_size, &cloud.shape, kernel.clone());
        assert_eq!(on_device, cpu::indice_pairs(&coords, cloud.batch_size, &cloud.shape, kernel));
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn layers_agree(
        (cloud, (kernel, size)) in cloud_and_kernel(),
        is_inverse: bool,
        sprinkles in prop::array::uniform3(sprinkle()),
    ) {
        let sites = cloud.sites();
        match (device().site_map(&sites, kernel.clone()), cpu::site_map(&sites, kernel)) {
            (Ok(map), Ok(on_cpu)) => {
                let (map, on_cpu) = if is_inverse { (map.inverse(), on_cpu.inverse()) } else { (map, on_cpu) };
                check_layers::<f32>((device(), &map, &on_cpu), &size, &sprinkles);
                check_layers::<f16>((device(), &map, &on_cpu), &size, &sprinkles);
            }
            (got, wanted) => assert_eq!(got.err(), wanted.err()),
        }
    }

    #[test]
    fn dense_conversions_agree(cloud in (1..4_usize).prop_flat_map(|axes| cloud(axes, &[1, 3, 4])), values in sprinkle()) {
        for device in both_devices() {
            check_dense::<f16>(device, &cloud.sites(), &values);
        }
        check_dense::<f32>(device(), &cloud.sites(), &values);
    }
}
