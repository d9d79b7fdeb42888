use anyops::ndarray::{Array2, ArrayD, IxDyn, array};
use anyops::{Device, Duplicates, Sites, SparseArray, cpu, f16};
use anyops_synthetic::Generator;

use crate::common::{Feature, assert_close, assert_refused, assert_same, cramped, device};
use crate::sparse_common::{eighths, rows_for};

fn check<T: Feature>(device: &Device, sites: &Sites, channels: usize) {
    let input = SparseArray::new(sites.clone(), rows_for::<T>(1, sites, channels));
    let dense = cpu::sparse_to_dense(&input).unwrap();
    assert_close(&device.sparse_to_dense(&input).unwrap(), &dense);
    assert_close(&device.dense_to_sparse_backward(&input.features, sites).unwrap(), &dense);

    let grads = eighths::<T, _>(2, dense.shape());
    assert_close(
        &device.sparse_to_dense_backward(&grads, sites).unwrap(),
        &cpu::sparse_to_dense_backward(&grads, sites).unwrap(),
    );

    let (got, wanted) = (device.dense_to_sparse(&dense).unwrap(), cpu::dense_to_sparse(&dense).unwrap());
    assert_same(got.sites.coords(), wanted.sites.coords());
    assert_close(&got.features, &wanted.features);
    assert_close(&cpu::sparse_to_dense(&got).unwrap(), &dense);
}

fn sites(count: usize, shape: &[usize]) -> Sites {
    Sites::new(Generator::new(1).voxels(count, 3, shape), 3, shape)
}

#[test]
fn both_ways_match_the_reference() {
    for (count, shape, channels) in
        [(300, &[300, 200][..], 1), (300, &[5, 6, 7], 17), (0, &[3; 3], 2), (90, &[3; 4], 3)]
    {
        check::<f32>(device(), &sites(count, shape), channels);
        check::<f16>(device(), &sites(count, shape), channels);
    }
    check::<f32>(device(), &Sites::new(Array2::zeros((0, 4)), 0, [3; 3]), 2);
}

#[test]
fn rows_and_cells_may_span_buffers() {
    check::<f32>(cramped(), &sites(3000, &[5, 21, 21]), 101);
    check::<f16>(cramped(), &sites(100, &[3, 421, 421]), 1);
}

#[test]
fn subnormals_and_nan_make_a_site_and_minus_zero_does_not() {
    let dense = array![[[-0.0, 1e-45, f32::NAN, 0.0]]];
    for found in [device().dense_to_sparse(&dense), cpu::dense_to_sparse(&dense)] {
        assert_eq!(found.unwrap().sites.coords(), array![[0, 1], [0, 2]]);
    }
}

#[test]
fn only_the_first_row_of_a_voxel_is_read_if_asked() {
    check::<f32>(
        device(),
        &Sites::new(array![[0, 1, 2], [0, 0, 0], [0, 1, 2]], 1, [2, 3]).duplicates(Duplicates::First),
        4,
    );
}

#[test]
fn bad_arguments_are_refused_by_name() {
    for (coords, shape, rows, word) in [
        (array![[0, 1, 2], [0, 1, 2]], [2, 3], 2, "duplicate"),
        (array![[0, 1, 3]], [2, 3], 1, "spatial_shape"),
        (array![[0, 1, 2]], [2, 3], 2, "features"),
        (array![[0, 1, 2]], [1 << 20; 2], 1, "past the limit"),
    ] {
        let input = SparseArray::new(Sites::new(coords, 1, shape), Array2::<f32>::ones((rows, 2)));
        assert_refused(device().sparse_to_dense(&input), cpu::sparse_to_dense(&input), &[word]);
    }
    let sites = sites(4, &[2, 3]);
    for shape in [&[3, 2][..], &[3, 0, 2, 3], &[3, 1, 0, 3], &[1; 7]] {
        let dense = ArrayD::<f32>::ones(IxDyn(shape));
        assert_refused(device().dense_to_sparse(&dense), cpu::dense_to_sparse(&dense), &["dense"]);
        let on_device = device().sparse_to_dense_backward(&dense, &sites);
        assert_refused(on_device, cpu::sparse_to_dense_backward(&dense, &sites), &["grad_output"]);
    }
}

#[test]
fn more_elements_than_one_axis_of_workgroups() {
    let sites = Sites::new(array![[0, 0, 3], [0, 4099, 4098]], 1, [4100, 4100]);
    let input = SparseArray::new(sites, array![[1.0_f32], [2.0]]);
    let found = device().dense_to_sparse(&device().sparse_to_dense(&input).unwrap()).unwrap();
    assert_eq!((found.sites.coords(), &found.features), (input.sites.coords(), &input.features));
}
