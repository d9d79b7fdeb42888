use anyops::case::{Case, Target};
use anyops::ndarray::{Array, Array1, Array4, Array5, Array6, ArrayRef, Dimension, array, s};
use anyops::{DeformConvOptions, Device, DeviceOptions, ErrorKind, cpu, f16};
use anyops_synthetic::Generator;

use crate::common::{Feature, assert_refused, both_devices, cramped, device, open};

/// A sum moves by a few roundings of its largest terms. Where the reference is not finite, any answer will do.
#[track_caller]
fn assert_near<T: Feature, D: Dimension>(name: &str, got: &ArrayRef<T, D>, wanted: &ArrayRef<T, D>) {
    assert_eq!(got.shape(), wanted.shape(), "{name}");
    let finite =
        || wanted.iter().zip(got).map(|(&a, &b)| [a.into(), b.into()]).filter(|[a, _]: &[f32; 2]| a.is_finite());
    let largest = finite().fold(0.0_f32, |largest, [wanted, _]| largest.max(wanted.abs()));
    for [wanted, got] in finite() {
        let room = f32::TOLERANCE * largest + T::TOLERANCE * wanted.abs();
        assert!((got - wanted).abs() <= room, "{name}: got {got}, wanted {wanted}");
    }
}

struct Attention<T> {
    value: Array4<T>,
    levels: Vec<[usize; 2]>,
    locations: Array6<f32>,
    weights: Array5<f32>,
}

impl<T: Feature> Attention<T> {
    /// Locations are multiples of 2^-10, so that positions are exact, and some are whole.
    fn new([batch, queries, heads, depth, points]: [usize; 5], levels: &[[usize; 2]]) -> Self {
        let (random, cells) = (&mut Generator::new(0), levels.iter().map(|[height, width]| height * width).sum());
        let locations = random.noise((batch, queries, heads, levels.len(), points, 2));
        Self {
            value: random.noise([batch, cells, heads, depth]).mapv(T::from_f32),
            levels: levels.into(),
            locations: locations.mapv(|noise| (noise * 700.0).round() / 1024.0 + 0.5),
            weights: random.noise((batch, queries, heads, levels.len(), points)),
        }
    }

    #[track_caller]
    fn assert_matches(&self, devices: &[&Device]) {
        let Self { value, levels, locations, weights } = self;
        let output = cpu::deformable_attention(value, levels, locations, weights).unwrap();
        let grad = Generator::new(1).noise(output.dim()).mapv(T::from_f32);
        let wanted = cpu::deformable_attention_backward(&grad, value, levels, locations, weights).unwrap();
        for device in devices {
            assert_near("output", &device.deformable_attention(value, levels, locations, weights).unwrap(), &output);
            let got = device.deformable_attention_backward(&grad, value, levels, locations, weights).unwrap();
            assert_near("value", &got.value, &wanted.value);
            assert_near("locations", &got.locations, &wanted.locations);
            assert_near("weights", &got.weights, &wanted.weights);
        }
    }
}

struct Conv<T> {
    features: Array4<T>,
    offsets: Array4<f32>,
    weight: Array4<T>,
    bias: Array1<T>,
    mask: Option<Array4<f32>>,
    options: DeformConvOptions,
}

impl<T: Feature> Conv<T> {
    /// A square kernel that keeps the size. Offsets are multiples of 1/8, so many positions are whole.
    fn new(features: [usize; 4], [outputs, groups, heads, side]: [usize; 4]) -> Self {
        let (random, [images, channels, height, width]) = (&mut Generator::new(0), features);
        Self {
            features: random.noise(features).mapv(T::from_f32),
            offsets: random
                .noise((images, 2 * heads * side * side, height, width))
                .mapv(|at| (at * 20.0).round() / 8.0),
            weight: random.noise([outputs, channels / groups, side, side]).mapv(T::from_f32),
            bias: random.noise([outputs]).mapv(T::from_f32),
            mask: (groups == 1).then(|| random.noise((images, heads * side * side, height, width))),
            options: DeformConvOptions::new().padding([side / 2; 2]).slope_at_minus_one(heads > 1),
        }
    }

    #[track_caller]
    fn assert_matches(&self, devices: &[&Device]) {
        let Self { features, offsets, weight, .. } = self;
        let (bias, mask, options) = (Some(&*self.bias), self.mask.as_deref(), || self.options.clone());
        let output = cpu::deform_conv(features, offsets, weight, bias, mask, options()).unwrap();
        let grad = Generator::new(1).noise(output.dim()).mapv(T::from_f32);
        let wanted = cpu::deform_conv_backward(&grad, features, offsets, weight, mask, options()).unwrap();
        for device in devices {
            assert_near(
                "output",
                &device.deform_conv(features, offsets, weight, bias, mask, options()).unwrap(),
                &output,
            );
            let got = device.deform_conv_backward(&grad, features, offsets, weight, mask, options()).unwrap();
            assert_near("features", &got.features, &wanted.features);
            assert_near("offsets", &got.offsets, &wanted.offsets);
            assert_near("weight", &got.weight, &wanted.weight);
            assert_near("bias", &got.bias, &wanted.bias);
            assert_eq!(got.mask.is_some(), mask.is_some());
            got.mask.iter().zip(&wanted.mask).for_each(|(got, wanted)| assert_near("mask", got, wanted));
        }
    }
}

#[test]
fn attention_matches_across_buffers_with_many_levels_and_channels() {
    let levels = [[32, 30], [9, 1], [0, 3], [1, 7], [2, 2]];
    Attention::<f32>::new([5, 700, 3, 37, 3], &levels).assert_matches(&both_devices());
    Attention::<f16>::new([7, 301, 3, 33, 1], &levels).assert_matches(&both_devices());
}

#[test]
fn samples_that_crowd_on_one_cell_are_all_summed() {
    // Enough for three tiers of blocks, and far more than one invocation's loops could take on old lavapipe.
    let mut crowd = Attention::<f32>::new([1, 70_000, 1, 4, 4], &[[4, 4]]);
    crowd.locations.slice_mut(s![.., 50.., .., .., .., ..]).mapv_inplace(|at| 0.5 + at / 16.0);
    crowd.assert_matches(&[device()]);

    let mut conv = Conv::<f32>::new([1, 4, 30, 30], [4, 1, 1, 3]);
    for ((_, plane, row, column), offset) in conv.offsets.indexed_iter_mut() {
        *offset = 7.25 - [row + plane / 6, column + plane / 2 % 3][plane % 2] as f32;
    }
    conv.assert_matches(&both_devices());
}

#[test]
fn gradients_repeat_to_the_bit() {
    let Attention { value, levels, locations, weights } = Attention::<f32>::new([2, 900, 2, 8, 4], &[[9, 9], [2, 2]]);
    let grad = Generator::new(1).noise((2, 900, 16));
    let attend = || device().deformable_attention_backward(&grad, &value, &levels, &locations, &weights).unwrap();
    let Conv { features, offsets, weight, mask, options, .. } = Conv::<f32>::new([2, 8, 30, 30], [8, 1, 2, 3]);
    let convolve = || {
        device()
            .deform_conv_backward(&features, &features, &offsets, &weight, mask.as_deref(), options.clone())
            .unwrap()
    };
    let first = (attend(), convolve());
    assert!((0..3).all(|_| (attend(), convolve()) == first));
}

#[test]
fn conv_matches_for_each_way_that_groups_cut_the_channels() {
    for (channels, layer) in
        [(1, [1, 1, 1, 1]), (5, [10, 5, 1, 3]), (12, [6, 2, 3, 3]), (24, [9, 3, 2, 5]), (70, [67, 1, 2, 3])]
    {
        Conv::<f32>::new([2, channels, 7, 9], layer).assert_matches(&both_devices());
    }
    Conv::<f16>::new([3, 15, 5, 7], [9, 3, 5, 3]).assert_matches(&both_devices());
}

#[test]
fn conv_matches_across_buffers_and_when_channels_take_turns() {
    Conv::<f32>::new([3, 42, 45, 47], [3, 1, 1, 3]).assert_matches(&[cramped()]);
    Conv::<f16>::new([8, 15, 41, 45], [3, 3, 1, 3]).assert_matches(&[cramped()]);
    let mut channels_last = Conv::<f32>::new([7, 7, 70, 90], [2, 1, 1, 1]);
    channels_last.features = Generator::new(2).noise((7, 70, 90, 7)).permuted_axes([0, 3, 1, 2]);
    channels_last.assert_matches(&[cramped()]);
}

#[test]
fn conv_matches_in_large_tiles() {
    Conv::<f32>::new([2, 8, 81, 80], [70, 1, 1, 3]).assert_matches(&[device()]);
}

#[test]
fn whole_positions_have_the_slope_toward_the_next_cell_and_minus_one_has_none_unless_asked() {
    let (features, weight) = (array![[[[3.0_f32, 7.0, 15.0]]]], array![[[[1.0]]]]);
    let tiny = f32::from_bits(1);
    // The offset of the first output cell, its value, and its slope without and with the option.
    for (x, value, slopes) in [
        (-1.0, 0.0, [0.0, 3.0]),
        (-0.5, 1.5, [3.0; 2]),
        (-tiny, 3.0, [3.0; 2]),
        (-0.0, 3.0, [4.0; 2]),
        (2.0, 15.0, [-15.0; 2]),
        (3.0, 0.0, [0.0; 2]),
        (1e30, 0.0, [0.0; 2]),
        (f32::NAN, 0.0, [0.0; 2]),
        (f32::NEG_INFINITY, 0.0, [0.0; 2]),
    ] {
        let (offsets, ones) = (array![[[[0.0, 0.0, 0.0]], [[x, 0.0, 0.0]]]], Array4::ones((1, 1, 1, 3)));
        for (is_asked, slope) in [false, true].into_iter().zip(slopes) {
            let options = || DeformConvOptions::new().slope_at_minus_one(is_asked);
            let output = device().deform_conv(&features, &offsets, &weight, None, None, options()).unwrap();
            let got = device().deform_conv_backward(&ones, &features, &offsets, &weight, None, options()).unwrap();
            assert_eq!((output[[0; 4]], got.offsets[[0, 1, 0, 0]]), (value, slope), "at {x}");
            assert_eq!(output, cpu::deform_conv(&features, &offsets, &weight, None, None, options()).unwrap());
            assert_eq!(got, cpu::deform_conv_backward(&ones, &features, &offsets, &weight, None, options()).unwrap());
        }
    }
}

#[test]
fn what_is_not_finite_harms_only_what_it_touches() {
    let mut attention = Attention::<f32>::new([2, 40, 2, 5, 2], &[[6, 7], [3, 3]]);
    attention.value[[0, 0, 1, 0]] = f32::NAN;
    attention.locations[[1, 3, 0, 0, 1, 0]] = f32::INFINITY;
    attention.locations[[1, 4, 0, 1, 0, 1]] = f32::NAN;
    attention.weights.slice_mut(s![1, 9, 0, .., ..]).fill(f32::NAN);
    attention.assert_matches(&both_devices());

    let mut conv = Conv::<f32>::new([2, 6, 9, 9], [4, 2, 1, 3]);
    conv.features[[0, 3, 0, 0]] = f32::INFINITY;
    conv.offsets[[1, 5, 4, 4]] = f32::NAN;
    conv.weight[[1, 2, 1, 1]] = f32::NAN;
    conv.assert_matches(&both_devices());
    let output = device().deform_conv(&conv.features, &conv.offsets, &conv.weight, None, None, conv.options).unwrap();
    assert!(output.slice(s![.., 1, .., ..]).iter().all(|sum| sum.is_nan()));
}

#[test]
fn empty_input_gives_empty_output_and_zero_gradients() {
    for axis in 0..5 {
        let mut sizes = [2, 3, 2, 4, 2];
        sizes[axis] = 0;
        Attention::<f32>::new(sizes, &[[2, 3]]).assert_matches(&[device()]);
    }
    Attention::<f16>::new([1, 3, 1, 3, 2], &[]).assert_matches(&[device()]);
    Attention::<f32>::new([1, 3, 1, 3, 2], &[[0, 2]]).assert_matches(&[device()]);
    Conv::<f16>::new([0, 3, 4, 5], [3, 1, 1, 3]).assert_matches(&[device()]);
}

#[test]
fn scratch_memory_is_a_small_multiple_of_the_inputs() {
    let device = open(DeviceOptions::new());
    let Conv { features, offsets, weight, options, .. } = Conv::<f32>::new([1, 128, 64, 64], [8, 1, 1, 5]);
    let grad = Array4::ones((1, 8, 64, 64));
    device.deform_conv_backward(&grad, &features, &offsets, &weight, None, options).unwrap();
    // A buffer of columns alone would be 17 times as large.
    let inputs = 4 * (features.len() + offsets.len() + weight.len() + grad.len());
    assert!(device.memory_use().peak <= 8 * inputs as u64, "{:?} for {inputs} bytes", device.memory_use());
}

#[test]
fn bad_attention_is_refused_by_name() {
    let Attention { value, levels, locations, weights } = Attention::<f32>::new([1, 3, 2, 4, 2], &[[2, 3], [1, 2]]);
    let refused = |levels: &[[usize; 2]], locations: &ArrayRef<_, _>, weights: &ArrayRef<_, _>, words: &[&str]| {
        let on_device = device().deformable_attention(&value, levels, locations, weights);
        assert_refused(on_device, cpu::deformable_attention(&value, levels, locations, weights), words);
    };
    refused(&[[2, 4]], &locations, &weights, &["level_shapes", "2 levels"]);
    refused(&[[2, 3], [1, 3]], &locations, &weights, &["level_shapes", "8 cells"]);
    refused(&[[2, 4], [usize::MAX, 0]], &locations, &weights, &["level_shapes", "limit"]);
    refused(&levels, &locations.slice(s![.., .., ..1, .., .., ..]), &weights, &["locations", "value"]);
    refused(&levels, &locations, &weights.slice(s![.., ..2, .., .., ..]), &["weights"]);
    let grad = Array::zeros((1, 3, 7));
    let on_device = device().deformable_attention_backward(&grad, &value, &levels, &locations, &weights);
    assert_refused(
        on_device,
        cpu::deformable_attention_backward(&grad, &value, &levels, &locations, &weights),
        &["grad_output"],
    );

    for flat in ["[2, 3, 1, 2]", "[[2, 3], [2]]", "8"] {
        let case = Case::new("deformable_attention", &format!(r#"{{"level_shapes": {flat}}}"#));
        assert!(case.prepare(Target::Cpu).unwrap_err().to_string().contains("level_shapes must be a list of pairs"));
    }
}

#[test]
fn a_bad_conv_is_refused_by_name() {
    type Spoil = fn(&mut Conv<f32>);
    let faults: [(Spoil, &str); 10] = [
        (|conv| conv.features = Array4::zeros((1, 0, 5, 5)), "features must"),
        (|conv| conv.weight = Array4::zeros((4, 4, 3, 3)), "weight must"),
        (|conv| conv.weight = Array4::zeros((4, 2, 3, 3)), "weight must"),
        (|conv| conv.offsets = Array4::zeros((1, 72, 5, 5)), "offsets must"),
        (|conv| conv.offsets = Array4::zeros((1, 0, 5, 5)), "offsets must"),
        (|conv| conv.mask = Some(Array4::zeros((1, 18, 5, 5))), "mask must"),
        (|conv| conv.bias = Array1::zeros(3), "bias must"),
        (|conv| conv.options = DeformConvOptions::new().stride([1, 0]), "stride"),
        (|conv| conv.options = DeformConvOptions::new().dilation([3, 1]), "dilation"),
        (|conv| conv.options = DeformConvOptions::new().padding([usize::MAX, 1]), "padding"),
    ];
    for (spoil, word) in faults {
        let mut conv = Conv::new([1, 6, 5, 5], [4, 1, 1, 3]);
        spoil(&mut conv);
        let Conv { features, offsets, weight, bias, mask, options } = conv;
        let on_device =
            device().deform_conv(&features, &offsets, &weight, Some(&bias), mask.as_deref(), options.clone());
        assert_refused(
            on_device,
            cpu::deform_conv(&features, &offsets, &weight, Some(&bias), mask.as_deref(), options),
            &[word],
        );
    }
    let Conv { features, offsets, weight, options, .. } = Conv::<f32>::new([1, 8, 200, 200], [1, 1, 1, 1]);
    let error = cramped().deform_conv(&features, &offsets, &weight, None, None, options).unwrap_err();
    assert!(error.kind() == ErrorKind::TooLarge && error.to_string().contains("one image of features"), "{error}");
}
