use anyops::CorrelationMethod::{OnDemand, Volume};
use anyops::ndarray::{Array4, ArrayRef4, Axis, array, aview1, s};
use anyops::{CorrelationOptions, Device, DeviceOptions, ErrorKind, cpu, f16};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{Feature, assert_close, assert_refused, assert_same, both_devices, cramped, device, open, seeded};

pub struct Inputs {
    pub fmap1: Array4<f32>,
    pub fmap2: Array4<f32>,
    pub coords: Array4<f32>,
}

impl Inputs {
    /// The upper half of each image has a smooth flow, and the lower half scattered coordinates.
    pub fn new(seed: u64, [batch, channels, height, width]: [usize; 4], [h, w]: [usize; 2]) -> Self {
        let mut generator = Generator::new(seed);
        let (fmap1, fmap2) =
            (generator.noise((batch, channels, height, width)), generator.noise((batch, channels, h, w)));
        let mut coords = generator.flow(batch, height, width);
        let scattered = generator.scattered([batch, height / 2, width], [h, w]);
        coords.slice_mut(s![.., .., height.div_ceil(2).., ..]).assign(&scattered);
        Self { fmap1, fmap2, coords }
    }

    /// Compares both methods and the backward pass with the references.
    fn check<T: Feature>(&self, device: &Device, options: &CorrelationOptions) -> Array4<T> {
        let (fmap1, fmap2, coords) = (self.fmap1.mapv(T::from_f32), self.fmap2.mapv(T::from_f32), &self.coords);
        let wanted = cpu::correlation(&fmap1, &fmap2, coords, options.clone()).unwrap();
        for method in [Volume, OnDemand] {
            assert_close(&device.correlation(&fmap1, &fmap2, coords, options.clone().method(method)).unwrap(), &wanted);
        }
        // Small, as a cell's gradient is a long sum and the tolerance near zero is absolute.
        let grad = Generator::new(0).noise(wanted.dim()).mapv(|value| T::from_f32(value / 8.0));
        let got = device.correlation_backward(&grad, &fmap1, &fmap2, coords, options.clone()).unwrap();
        let grads = cpu::correlation_backward(&grad, &fmap1, &fmap2, coords, options.clone()).unwrap();
        assert_close(&got.fmap1, &grads.fmap1);
        assert_close(&got.fmap2, &grads.fmap2);
        wanted
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn matches_the_reference(
        seed: u64,
        shape in [1..3_usize, 1..70_usize, 1..12_usize, 1..20_usize],
        plane in [1..50_usize, 1..50_usize],
        levels in 1..6_usize,
        radius in prop::sample::select(&[0, 3, 4, 5][..]),
    ) {
        let options = CorrelationOptions::new(radius, levels.min(plane[0].min(plane[1]).ilog2() as usize + 1));
        let inputs = Inputs::new(seed, shape, plane);
        inputs.check::<f32>(device(), &options);
        inputs.check::<f16>(device(), &options);
    }
}

#[test]
fn the_reference_is_the_lookup_of_pooled_volumes_and_backward_is_its_transpose() {
    let Inputs { fmap1, fmap2, coords } = Inputs::new(1, [2, 5, 6, 7], [11, 14]);
    let options = CorrelationOptions::new(2, 3).scale(0.3).frames([1, 1], [0, 1]);
    let output = cpu::correlation(&fmap1, &fmap2, &coords, options.clone()).unwrap();
    let volumes = cpu::correlation_pyramid(&fmap1, &fmap2, options.clone()).unwrap();
    let views: Vec<_> = volumes.iter().map(|volume| volume.view()).collect();
    assert_close(&output, &cpu::correlation_lookup(&views, &coords, 2).unwrap());

    // The output is linear in each map, so a map's product with its gradient is the loss.
    let dot = |a: &ArrayRef4<f32>, b: &ArrayRef4<f32>| a.iter().zip(b).map(|(&a, &b)| f64::from(a * b)).sum::<f64>();
    let grad = Generator::new(2).noise(output.dim());
    let grads = cpu::correlation_backward(&grad, &fmap1, &fmap2, &coords, options).unwrap();
    approx::assert_relative_eq!(dot(&grads.fmap1, &fmap1), dot(&grad, &output), max_relative = 1e-4);
    approx::assert_relative_eq!(dot(&grads.fmap2, &fmap2), dot(&grad, &output), max_relative = 1e-4);
}

#[test]
fn recovers_a_known_shift() {
    let scene = Generator::new(3).noise((1, 64, 30, 40));
    // What is at (x, y) in the first map is at (x + 3, y - 2) in the second.
    let (fmap1, fmap2) = (scene.slice(s![.., .., ..28, 3..]), scene.slice(s![.., .., 2.., ..37]));
    let still = Array4::from_shape_fn((1, 2, 28, 37), |(_, axis, y, x)| [x, y][axis] as f32);
    for method in [Volume, OnDemand] {
        let scores =
            device().correlation(&fmap1, &fmap2, &still, CorrelationOptions::new(4, 1).method(method)).unwrap();
        for (y, x) in (2..28_usize).flat_map(|y| (0..34_usize).map(move |x| (y, x))) {
            let window = scores.slice(s![0, .., y, x]).to_vec();
            let best = (0..81_usize).max_by(|&a, &b| window[a].total_cmp(&window[b])).unwrap() as i32;
            assert_eq!([best / 9 - 4, best % 9 - 4], [3, -2], "{method:?} at {x}, {y}");
        }
    }
}

#[test]
fn frame_lists_act_like_gathered_maps_across_buffers() {
    // Three frames fill a buffer, and frame 5 is in no edge.
    let (ii, jj) = ([0, 0, 1, 6, 4, 0, 3, 3], [1, 2, 1, 0, 4, 1, 3, 2]);
    let coords = Inputs::new(4, [8, 1, 12, 15], [12, 15]).coords;
    let Inputs { fmap1, fmap2, .. } = Inputs::new(5, [7, 401, 12, 15], [12, 15]);
    let inputs = Inputs { fmap1, fmap2: fmap2.slice_move(s![..6, .., .., ..]), coords };
    let options = CorrelationOptions::new(0, 3);
    let (first, second) = (inputs.fmap1.select(Axis(0), &ii), inputs.fmap2.select(Axis(0), &jj));
    let gathered = cpu::correlation(&first, &second, &inputs.coords, options.clone()).unwrap();
    for device in both_devices() {
        assert_same(&inputs.check::<f32>(device, &options.clone().frames(ii, jj)), &gathered);
    }
}

#[test]
fn windows_volumes_and_output_may_span_buffers() {
    for (shape, plane) in [([1, 3, 41, 37], [25, 27]), ([9, 3, 9, 13], [17, 19]), ([1, 2, 2, 700], [8, 41])] {
        let inputs = Inputs::new(6, shape, plane);
        inputs.check::<f32>(cramped(), &CorrelationOptions::new(4, 4));
        inputs.check::<f16>(cramped(), &CorrelationOptions::new(4, 4));
    }
    // This frame fits a buffer, but not together with its levels: backward takes its channels in slices.
    Inputs::new(7, [2, 250, 4, 5], [32, 32]).check::<f32>(cramped(), &CorrelationOptions::new(4, 3));
}

#[test]
#[ignore = "slow: half a million windows, and the most channels"]
fn long_loops_stay_within_what_software_adapters_run() {
    Inputs::new(8, [1, 16_384, 2, 3], [16, 16]).check::<f32>(device(), &CorrelationOptions::new(4, 2).scale(1e-3));
    Inputs::new(9, [1, 2, 2, 3], [150, 700]).check::<f32>(device(), &CorrelationOptions::new(40, 2));
    // Every window touches the one cell.
    let mut crowd = Inputs::new(10, [1, 1, 600, 900], [1, 1]);
    crowd.coords.fill(0.25);
    crowd.check::<f32>(device(), &CorrelationOptions::new(0, 1).scale(0.1));
}

#[test]
fn all_coordinates_on_one_cell() {
    let mut inputs = Inputs::new(21, [2, 6, 30, 41], [16, 16]);
    inputs.coords.fill(7.25);
    for device in both_devices() {
        inputs.check::<f32>(device, &CorrelationOptions::new(3, 3).scale(0.1));
    }
}

#[test]
fn gradients_have_the_same_bits_on_every_run() {
    let Inputs { fmap1, fmap2, coords } = Inputs::new(11, [3, 20, 17, 19], [16, 21]);
    let grad = Generator::new(12).noise((3, 3 * 49, 17, 19));
    let options = CorrelationOptions::new(3, 3).frames([0, 0, 2], [1, 1, 1]);
    let run = |method| device().correlation_backward(&grad, &fmap1, &fmap2, &coords, options.clone().method(method));
    let first = run(Volume).unwrap();
    assert!([OnDemand, Volume, OnDemand].into_iter().all(|method| run(method).unwrap() == first));
}

#[test]
fn huge_and_non_finite_coordinates_give_zeros_and_tiny_ones_the_first_cell() {
    let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN, 4_294_967_296.0, -2_147_483_648.0];
    let mut inputs = Inputs::new(13, [1, 4, 4, odd.len()], [9, 9]);
    for axis in 0..2 {
        inputs.coords.slice_mut(s![0, axis, axis, ..]).assign(&aview1(&odd));
        inputs.coords.slice_mut(s![0, axis, 2, ..3]).assign(&aview1(&[-2e-38, -1e-44, -1e-12]));
    }
    let output = inputs.check::<f32>(device(), &CorrelationOptions::new(3, 3));
    assert!(output.slice(s![.., .., ..2, ..]).iter().all(|&value| value == 0.0));
}

#[test]
fn a_nan_feature_harms_only_what_it_touches() {
    let Inputs { mut fmap1, mut fmap2, coords } = Inputs::new(14, [1, 5, 10, 24], [20, 24]);
    (fmap1[[0, 4, 1, 2]], fmap2[[0, 4, 3, 20]]) = (f32::NAN, f32::NAN);
    let (options, grad) = (CorrelationOptions::new(3, 2), Generator::new(15).noise((1, 98, 10, 24)));
    let compare = |mut got: Array4<f32>, mut wanted: Array4<f32>| {
        assert!(wanted.iter().filter(|value| value.is_nan()).count() < wanted.len() / 4);
        got.iter_mut().zip(&mut wanted).filter(|(_, wanted)| wanted.is_nan()).for_each(|(a, b)| (*a, *b) = (0.0, 0.0));
        assert_close(&got, &wanted);
    };
    for method in [Volume, OnDemand] {
        let got = device().correlation(&fmap1, &fmap2, &coords, options.clone().method(method)).unwrap();
        compare(got, cpu::correlation(&fmap1, &fmap2, &coords, options.clone()).unwrap());
    }
    let got = device().correlation_backward(&grad, &fmap1, &fmap2, &coords, options.clone()).unwrap();
    let wanted = cpu::correlation_backward(&grad, &fmap1, &fmap2, &coords, options).unwrap();
    compare(got.fmap1, wanted.fmap1);
    compare(got.fmap2, wanted.fmap2);
}

#[test]
fn f16_is_scaled_before_it_is_rounded_and_overflows_to_infinity() {
    let pixels = array![[[[1000.0, -1000.0, 255.875, 255.75]]]].mapv(f16::from_f32);
    let (cell, coords) = (array![[[[f16::from_f32(256.0)]]]], Array4::zeros((1, 2, 1, 4)));
    let cases = [
        (0.0625, [16_000.0, -16_000.0, 4094.0, 4092.0]),
        (1.0004, [f32::INFINITY, -f32::INFINITY, f32::INFINITY, 65_504.0]),
    ];
    for device in both_devices() {
        for ((scale, wanted), method) in cases.into_iter().flat_map(|case| [(case, Volume), (case, OnDemand)]) {
            let options = CorrelationOptions::new(0, 1).scale(scale).method(method);
            assert_eq!(
                device.correlation(&pixels, &cell, &coords, options).unwrap().flatten().mapv(f32::from),
                aview1(&wanted)
            );
        }
    }
}

#[test]
fn empty_input_gives_empty_output_and_zero_gradients() {
    let options = CorrelationOptions::new(3, 2);
    for shape in [[0, 3, 4, 5], [2, 3, 0, 5], [2, 0, 4, 5]] {
        let output = Inputs::new(16, shape, [6, 6]).check::<f32>(device(), &options);
        assert_eq!(output, Array4::<f32>::zeros((shape[0], 98, shape[2], shape[3])));
    }
    let no_edges = Inputs { coords: Array4::zeros((0, 2, 4, 5)), ..Inputs::new(17, [2, 3, 4, 5], [6, 6]) };
    assert_eq!(no_edges.check::<f32>(device(), &options.frames([], [])).shape(), [0, 98, 4, 5]);
}

#[test]
fn memory_on_demand_grows_with_the_pixels_and_frames_are_not_copied() {
    let device = open(DeviceOptions::new());
    let peak = |shape: [usize; 4], edges: usize| {
        let Inputs { fmap1, fmap2, .. } = Inputs::new(18, shape, [shape[2], shape[3]]);
        let coords = Generator::new(19).flow(edges, shape[2], shape[3]);
        let options = CorrelationOptions::new(0, 2).method(OnDemand).frames(vec![0; edges], vec![0; edges]);
        let before = device.memory_use().peak;
        device.correlation(&fmap1, &fmap2, &coords, options).unwrap();
        device.memory_use().peak - before
    };
    let (small, large) = (peak([1, 16, 32, 48], 1), peak([1, 16, 64, 96], 1));
    assert!((3 * small..5 * small).contains(&large), "{small} and then {large} bytes");
    let frame_bytes = 4 * 1024 * 8 * 8;
    assert!(peak([1, 1024, 8, 8], 40) < 4 * frame_bytes);
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let Inputs { fmap1, fmap2, coords } = Inputs::new(20, [2, 3, 4, 5], [6, 7]);
    let (whole, good) = (fmap2.view(), || CorrelationOptions::new(1, 2));
    let one = Array4::zeros((1, 1, 1, 1));
    for (fmap2, options, words) in [
        (fmap2.slice(s![.., ..2, .., ..]), good(), &["fmap2", "3 channels"][..]),
        (fmap2.slice(s![..1, .., .., ..]), good(), &["fmap2", "batch size"]),
        (fmap2.slice(s![.., .., ..0, ..]), good(), &["fmap2", "levels", "level 0"]),
        (whole, CorrelationOptions::new(1, 4), &["levels is 4", "level 3"]),
        (whole, CorrelationOptions::new(1, usize::MAX), &["levels"]),
        (whole, CorrelationOptions::new(1, 0), &["levels", "at least 1"]),
        (whole, CorrelationOptions::new(usize::MAX, 1), &["radius", "limit"]),
        (one.broadcast((2, 3, 200, 200)).unwrap(), CorrelationOptions::new(80, 1), &["radius", "products", "limit"]),
        (one.broadcast((2, 3, 9000, 9000)).unwrap(), good().method(Volume), &["method volume", "limit"]),
        (whole, good().scale(f32::NAN), &["scale", "NaN"]),
        (whole, good().frames([0, 1], [0]), &["jj", "as long as ii"]),
        (whole, good().frames([0, 2], [0, 0]), &["ii[1] is 2", "2 frames of fmap1"]),
        (whole, good().frames([0, 1], [7, 0]), &["jj[0] is 7", "fmap2"]),
        (whole, good().frames([0], [0]), &["coords", "[1, 2, 4, 5]", "[2, 2, 4, 5]"]),
    ] {
        let on_device = device().correlation(&fmap1, &fmap2, &coords, options.clone());
        assert_refused(on_device, cpu::correlation(&fmap1, &fmap2, &coords, options), words);
    }
    let on_device = device().correlation_backward(&coords, &fmap1, &fmap2, &coords, good());
    let on_cpu = cpu::correlation_backward(&coords, &fmap1, &fmap2, &coords, good());
    assert_refused(on_device, on_cpu, &["grad_output", "[2, 18, 4, 5]"]);

    let error = cramped().correlation(&fmap1, &one.broadcast((2, 3, 300, 300)).unwrap(), &coords, good()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.to_string().contains("one frame of fmap2"), "{error}");
}
