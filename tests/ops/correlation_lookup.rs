use anyops::ndarray::{Array4, Array5, array, s};
use anyops::{Device, ErrorKind, cpu, f16};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{Feature, assert_close, assert_refused, both_devices, cramped, device, seeded};

fn pyramid(seed: u64, [batch, height, width]: [usize; 3], planes: &[[usize; 2]]) -> (Vec<Array5<f32>>, Array4<f32>) {
    let mut generator = Generator::new(seed);
    let volumes = planes.iter().map(|&[h, w]| generator.noise((batch, height, width, h, w))).collect();
    // From before the first level's planes to past them.
    let reach = planes[0][0].max(planes[0][1]) as f32;
    (volumes, generator.noise((batch, 2, height, width)) * (reach / 2.0 + 4.0) + reach / 2.0)
}

/// Compares the lookup and its backward pass with their references.
fn check<T: Feature>(device: &Device, volumes: &[Array5<f32>], coords: &Array4<f32>, radius: usize) -> Array4<T> {
    let volumes: Vec<_> = volumes.iter().map(|volume| volume.mapv(T::from_f32)).collect();
    let views: Vec<_> = volumes.iter().map(|volume| volume.view()).collect();
    let got = device.correlation_lookup(&views, coords, radius).unwrap();
    assert_close(&got, &cpu::correlation_lookup(&views, coords, radius).unwrap());

    let planes: Vec<_> = volumes.iter().map(|volume| [volume.dim().3, volume.dim().4]).collect();
    let grad_output = Generator::new(9).noise(got.dim()).mapv(T::from_f32);
    let grads = device.correlation_lookup_backward(&grad_output, &planes, coords, radius).unwrap();
    let wanted = cpu::correlation_lookup_backward(&grad_output, &planes, coords, radius).unwrap();
    assert_eq!(grads.len(), wanted.len());
    grads.iter().zip(&wanted).for_each(|(grad, wanted)| assert_close(grad, wanted));
    got
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn matches_the_reference(
        seed: u64,
        pixels in [1..3_usize, 1..8_usize, 1..12_usize],
        planes in prop::collection::vec([1..20_usize, 1..20_usize], 1..7),
        radius in prop::sample::select(&[0, 3, 4, 5][..]),
    ) {
        let (volumes, coords) = pyramid(seed, pixels, &planes);
        for device in both_devices() {
            check::<f32>(device, &volumes, &coords, radius);
            check::<f16>(device, &volumes, &coords, radius);
        }
    }
}

#[test]
fn values_fade_to_zero_past_the_last_cell() {
    let volume = Array5::from_elem((1, 1, 4, 1, 2), 8.0);
    let coords = array![[[[-1.0, -0.25, 1.5, 2.0]], [[0.0, 0.0, 0.5, 0.0]]]];
    assert_eq!(check::<f32>(device(), &[volume], &coords, 0), array![[[[0.0, 6.0, 2.0, 0.0]]]]);
}

#[test]
fn huge_and_non_finite_coordinates_give_zeros() {
    let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN, 4_294_967_296.0, -2_147_483_648.0];
    let (volumes, mut coords) = pyramid(1, [1, 2, odd.len()], &[[6, 6], [3, 3]]);
    for axis in 0..2 {
        coords.slice_mut(s![0, axis, axis, ..]).assign(&anyops::ndarray::aview1(&odd));
    }
    assert!(check::<f32>(device(), &volumes, &coords, 3).iter().all(|&value| value == 0.0));
}

#[test]
fn a_nan_in_a_volume_harms_only_the_windows_that_touch_it() {
    let (mut volumes, _) = pyramid(2, [1, 1, 2], &[[12, 12]]);
    volumes[0].slice_mut(s![0, 0, .., .., 11]).fill(f32::NAN);
    // These windows hang over the left edge, where memory holds the end of the row before.
    check::<f32>(device(), &volumes, &array![[[[0.5, -1.5]], [[5.5, 0.5]]]], 3);
}

#[test]
fn volumes_and_output_may_span_buffers() {
    for pixels in [[1, 40, 33], [5, 15, 17]] {
        let (volumes, coords) = pyramid(3, pixels, &[[25, 27], [17, 19], [7, 5], [3, 3], [1, 1]]);
        check::<f32>(cramped(), &volumes, &coords, 4);
        check::<f16>(cramped(), &volumes, &coords, 4);
    }
    let (volumes, coords) = pyramid(4, [3, 250, 260], &[[1, 2]]);
    check::<f32>(cramped(), &volumes, &coords, 0);
}

#[test]
fn more_workgroups_than_one_axis_holds() {
    let (volumes, coords) = pyramid(5, [1, 520, 520], &[[2, 1]; 4]);
    check::<f32>(device(), &volumes, &coords, 0);
}

#[test]
fn a_window_may_be_much_wider_than_its_plane() {
    let (volumes, coords) = pyramid(6, [1, 2, 3], &[[30, 40]]);
    check::<f32>(device(), &volumes, &coords, 40);
}

#[test]
fn empty_input_gives_empty_output_and_empty_planes_zeros() {
    let (volumes, coords) = pyramid(7, [0, 3, 4], &[[5, 5]]);
    assert_eq!(check::<f32>(device(), &volumes, &coords, 3).shape(), [0, 49, 3, 4]);
    let (volumes, coords) = pyramid(7, [1, 3, 4], &[[5, 5], [0, 2]]);
    assert!(check::<f32>(device(), &volumes, &coords, 3).slice(s![.., 49.., .., ..]).iter().all(|&value| value == 0.0));
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let (volumes, coords) = pyramid(8, [2, 3, 4], &[[5, 5]]);
    let (volume, short) = (volumes[0].view(), volumes[0].slice(s![.., .., ..3, .., ..]));
    for (volumes, coords, radius, words) in [
        (&[][..], coords.view(), 1, &["volumes"][..]),
        (&[volume, short], coords.view(), 1, &["volume.1", "coords", "[2, 3, 3, 5, 5]"]),
        (&[volume], coords.slice(s![.., ..1, .., ..]), 1, &["coords", "[2, 1, 3, 4]"]),
        (&[volume], coords.view(), usize::MAX, &["radius", "limit"]),
    ] {
        let on_device = device().correlation_lookup(volumes, &coords, radius);
        assert_refused(on_device, cpu::correlation_lookup(volumes, &coords, radius), words);
    }
    assert_eq!(cpu::correlation_lookup(&[volume], &coords, 1 << 20).unwrap_err().kind(), ErrorKind::TooLarge);
}

#[test]
fn bad_backward_arguments_are_refused_by_name() {
    let coords = Array4::zeros((2, 2, 3, 4));
    for (channels, planes, words) in [
        (8, &[[5, 5]][..], &["grad_output", "[2, 9, 3, 4]", "[2, 8, 3, 4]"][..]),
        (9, &[], &["at least one level"]),
        (9, &[[1 << 20, 1 << 20]], &["planes", "limit"]),
    ] {
        let grad = Array4::<f32>::zeros((2, channels, 3, 4));
        let on_device = device().correlation_lookup_backward(&grad, planes, &coords, 1);
        assert_refused(on_device, cpu::correlation_lookup_backward(&grad, planes, &coords, 1), words);
    }
}
