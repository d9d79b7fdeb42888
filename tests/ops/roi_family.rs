//! What holds for every ROI op, forward and backward.

use std::f32::consts::FRAC_PI_2;

use anyops::ndarray::{Array2, Array4, ArrayRef2, ArrayRef4, array, s};
use anyops::{
    CropDialect, CropOptions, Device, Error, MultiScaleOptions, RoiAlignOptions, RoiAlignRotatedOptions,
    RoiPoolOptions, cpu, f16,
};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{
    Feature, assert_close, assert_refused, assert_same, both_devices, cramped, device, odd_float, seeded,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Mean,
    Max,
    Rotated,
    Pool,
    Crop(CropDialect),
}

impl Kind {
    pub fn columns(self) -> usize {
        if self == Self::Rotated { 6 } else { 5 }
    }
}

pub const KINDS: [Kind; 6] = [
    Kind::Mean,
    Kind::Max,
    Kind::Rotated,
    Kind::Pool,
    Kind::Crop(CropDialect::NeuralMotifs),
    Kind::Crop(CropDialect::FasterRcnnPytorch),
];

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub kind: Kind,
    pub size: [usize; 2],
    pub scale: f32,
    pub ratio: i32,
    pub aligned: bool,
}

type Passes<T> = (Array4<T>, Array4<T>);

impl Op {
    pub fn new(kind: Kind, size: [usize; 2]) -> Self {
        Self { kind, size, scale: 1.0, ratio: 0, aligned: true }
    }

    /// The output and the gradient of the features, from a device or from the CPU.
    pub fn run<T: Feature>(
        self,
        device: Option<&Device>,
        features: &ArrayRef4<T>,
        rois: &ArrayRef2<f32>,
        grad: &ArrayRef4<T>,
    ) -> Result<Passes<T>, Error> {
        macro_rules! passes {
            ($forward:ident, $backward:ident, $maps:expr, $options:expr) => {
                match device {
                    Some(device) => {
                        (device.$forward(features, rois, $options)?, device.$backward(grad, $maps, rois, $options)?)
                    }
                    None => (cpu::$forward(features, rois, $options)?, cpu::$backward(grad, $maps, rois, $options)?),
                }
            };
        }
        let Self { size, scale, ratio, aligned, .. } = self;
        let shape = features.dim().into();
        let align = || RoiAlignOptions::new(size).spatial_scale(scale).sampling_ratio(ratio).aligned(aligned);
        let rotated = || RoiAlignRotatedOptions::new(size).spatial_scale(scale).sampling_ratio(ratio).aligned(aligned);
        Ok(match self.kind {
            Kind::Mean => passes!(roi_align, roi_align_backward, shape, align()),
            Kind::Max => passes!(roi_align_max, roi_align_max_backward, features, align()),
            Kind::Rotated => passes!(roi_align_rotated, roi_align_rotated_backward, shape, rotated()),
            Kind::Pool => {
                passes!(roi_pool, roi_pool_backward, features, RoiPoolOptions::new(size).spatial_scale(scale))
            }
            Kind::Crop(dialect) => passes!(
                crop_and_resize,
                crop_and_resize_backward,
                shape,
                CropOptions::new(size, dialect).spatial_scale(scale)
            ),
        })
    }

    /// Upright ROIs in the form that this op takes. Rotated ones also get an angle each.
    pub fn regions(self, rois: &Array2<f32>) -> Array2<f32> {
        if self.kind != Kind::Rotated {
            return rois.clone();
        }
        let turned = rois.outer_iter().zip(1_u16..).map(|(roi, row)| {
            [
                roi[0],
                roi[1].midpoint(roi[3]),
                roi[2].midpoint(roi[4]),
                roi[3] - roi[1],
                roi[4] - roi[2],
                2.4 * f32::from(row),
            ]
        });
        turned.collect::<Vec<_>>().into()
    }

    /// Small enough that a pixel's sum over all the cells is of about 1, like the features.
    fn gradient(self, features: &Array4<f32>, rois: &Array2<f32>) -> Array4<f32> {
        let cells = rois.nrows() * self.size[0] * self.size[1];
        Generator::new(9).noise((rois.nrows(), features.dim().1, self.size[0], self.size[1]))
            / (cells.max(1) as f32).sqrt()
    }

    /// Compares both passes with the reference, in both memory orders.
    pub fn check<T: Feature>(self, device: &Device, features: &Array4<f32>, rois: &Array2<f32>) -> Passes<T> {
        let grad = self.gradient(features, rois).mapv(T::from_f32);
        let features = features.mapv(T::from_f32);
        let wanted = self.run(None, &features, rois, &grad).unwrap();
        let channels_last = features.view().permuted_axes([0, 2, 3, 1]).as_standard_layout().into_owned();
        for features in [features.view(), channels_last.view().permuted_axes([0, 3, 1, 2])] {
            let got = self.run(Some(device), &features, rois, &grad).unwrap();
            assert_close(&got.0, &wanted.0);
            assert_close(&got.1, &wanted.1);
        }
        wanted
    }
}

fn dot(a: &Array4<f32>, b: &Array4<f32>) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn both_passes_match_the_reference(
        seed: u64,
        kind in prop::sample::select(&KINDS[..]),
        shape in (1..4_usize, prop::sample::select(&[1, 3, 20, 36][..]), 2..24_usize, 2..24_usize),
        count in 1..70_usize,
        size in prop::sample::select(&[[7, 7], [9, 14]][..]),
        (ratio, aligned, is_coarse) in (0..4, any::<bool>(), any::<bool>()),
    ) {
        let mut generator = Generator::new(seed);
        let (features, op) = (generator.noise(shape), Op { kind, size, scale: 0.25, ratio, aligned });
        // Any two corners: inside, outside and inverted. Even numbers put them on whole and half pixels.
        let mut rois = generator.noise((count, 5)) * 60.0 + 40.0;
        if is_coarse {
            rois.mapv_inplace(|corner| (corner / 2.0).round() * 2.0);
        }
        rois.column_mut(0).assign(&generator.labels(count, shape.0 as i32).mapv(|image| image as f32));
        op.check::<f32>(device(), &features, &op.regions(&rois));
        op.check::<f16>(cramped(), &features, &op.regions(&rois));
    }

    #[test]
    fn upright_ops_match_the_reference_on_extreme_corners(
        kind in prop::sample::select(&KINDS[..]).prop_filter("upright", |&kind| kind != Kind::Rotated),
        corners in prop::collection::vec(prop::array::uniform4(odd_float()), 1..40),
        (ratio, aligned) in (0..3, any::<bool>()),
    ) {
        let rois: Vec<_> = corners.iter().map(|&[x1, y1, x2, y2]| [0.0, x1, y1, x2, y2]).collect();
        let op = Op { ratio, aligned, ..Op::new(kind, [7, 7]) };
        op.check::<f32>(device(), &Generator::new(0).noise((1, 3, 5, 6)), &rois.into());
    }
}

/// Each op is linear in the features, or for a maximum linear once its winners are fixed.
#[test]
fn each_backward_is_the_adjoint_of_its_forward_and_repeats_to_the_bit() {
    let mut generator = Generator::new(1);
    let (features, rois) = (generator.noise((2, 20, 17, 19)), generator.rois(150, 2, [21.0, 19.0], 0.5..20.0));
    for op in KINDS.map(|kind| Op::new(kind, [7, 7])) {
        let (rois, grad) = (op.regions(&rois), op.gradient(&features, &rois));
        let (output, gradient) = op.run(Some(device()), &features, &rois, &grad).unwrap();
        approx::assert_abs_diff_eq!(dot(&output, &grad), dot(&features, &gradient), epsilon = 1e-4);
        assert!(dot(&gradient, &gradient) > 0.1, "{op:?}");
        for _ in 0..10 {
            let again = op.run(Some(device()), &features, &rois, &grad).unwrap();
            assert_same(&again.0.mapv(f32::to_bits), &output.mapv(f32::to_bits));
            assert_same(&again.1.mapv(f32::to_bits), &gradient.mapv(f32::to_bits));
        }
    }
}

#[test]
#[ignore = "slow: 9,000 ROIs"]
fn thousands_of_rois_on_one_pixel() {
    let (features, rois) = (Generator::new(2).noise((1, 3, 6, 6)), Array2::from(vec![[0.0, 2.2, 2.3, 2.9, 2.8]; 9000]));
    for op in [Kind::Mean, Kind::Pool, Kind::Rotated].map(|kind| Op::new(kind, [7, 7])) {
        op.check::<f16>(device(), &features, &op.regions(&rois));
    }
}

#[test]
fn equal_gradients_on_one_pixel_keep_their_digits() {
    let (rois, grad) =
        (Array2::from(vec![[0.0, -0.9, -0.9, 0.0, 0.0]; 500]), Array4::from_elem((500, 1, 7, 7), 0.1_f32));
    let gradient = device().roi_align_backward(&grad, [1, 1, 1, 1], &rois, [7, 7]).unwrap();
    assert_close(&gradient, &array![[[[2450.0]]]]);
}

#[test]
fn more_cells_on_one_pixel_than_one_invocation_may_loop_over() {
    let (features, rois) = (Generator::new(3).noise((1, 1, 4, 4)), array![[0.0, 1.2, 1.3, 1.9, 1.8]]);
    for op in [Kind::Mean, Kind::Rotated].map(|kind| Op::new(kind, [300, 280])) {
        op.check::<f32>(device(), &features, &op.regions(&rois));
    }
}

#[test]
#[ignore = "slow: cells of 150,000 pixels"]
fn cells_of_more_pixels_than_one_invocation_may_loop_over() {
    let features = Generator::new(4).noise((1, 2, 500, 600));
    let rois = array![[0.0, 0.0, 0.0, 600.0, 500.0], [0.0, 3.0, 5.0, 40.0, 30.0], [0.0, -3e4, -2e4, 2e4, 4e4]];
    for op in [Kind::Mean, Kind::Max, Kind::Pool].map(|kind| Op::new(kind, [1, 2])) {
        op.check::<f32>(device(), &features, &rois);
    }
    // Far from a ROI's centre, f32 positions differ by more than the tolerance, so these features vary slowly.
    let smooth = Array4::from_shape_fn((1, 2, 500, 600), |(_, channel, y, x)| (channel + y + 2 * x) as f32 / 1700.0);
    let op = Op::new(Kind::Rotated, [1, 2]);
    op.check::<f16>(device(), &smooth, &op.regions(&rois));
}

#[test]
fn features_and_gradients_may_span_buffers() {
    let mut generator = Generator::new(5);
    let (features, rois) = (generator.noise((2, 102, 50, 60)), generator.rois(120, 2, [60.0, 50.0], 2.0..12.0));
    for op in [Kind::Mean, Kind::Pool, Kind::Rotated].map(|kind| Op::new(kind, [7, 7])) {
        op.check::<f16>(cramped(), &features, &op.regions(&rois));
    }
    Op::new(Kind::Pool, [7, 7]).check::<f32>(cramped(), &features, &rois);
}

#[test]
fn the_first_of_equal_samples_gets_the_gradient() {
    let ones = Array4::<f32>::ones((1, 1, 1, 1));
    let winner = |op: Op, value: f32, roi: [f32; 5]| {
        let features = Array4::from_elem((1, 1, 3, 3), value);
        let [on_device, on_cpu] =
            [Some(device()), None].map(|at| op.run(at, &features, &Array2::from(vec![roi]), &ones).unwrap());
        assert_eq!(on_device, on_cpu);
        (on_cpu.0[[0, 0, 0, 0]], on_cpu.1.iter().position(|&gradient| gradient == 1.0))
    };
    let (pool, max) = (Op::new(Kind::Pool, [1, 1]), Op::new(Kind::Max, [1, 1]));
    assert_eq!(winner(pool, 0.3, [0.0, 0.5, 0.5, 2.0, 2.0]), (0.3, Some(4)));
    assert_eq!(winner(max, 0.3, [0.0, 1.0, 1.0, 3.0, 3.0]), (0.3, Some(4)));
    assert_eq!(winner(Op { ratio: 2, ..max }, 0.3, [0.0, 3.0, 3.0, 1.0, 1.0]), (0.3, Some(8)));
    // Samples off the map are zeros: they beat negative values, and zeros that come after them.
    assert_eq!(winner(max, -1.0, [0.0, 1.0, 1.0, 90.0, 3.0]), (0.0, None));
    assert_eq!(winner(max, 0.0, [0.0, 1.0, 1.0, 90.0, 3.0]), (0.0, Some(4)));
    assert_eq!(winner(max, 0.0, [0.0, -90.0, 1.0, 3.0, 3.0]), (0.0, None));
}

#[test]
fn roi_pool_rounds_its_cells_in_f32() {
    // 7 times 57/7 rounds to just over 57, so the last cell takes in row 57.
    let rows = Array4::from_shape_fn((1, 1, 60, 2), |(_, _, y, _)| y as f32);
    let (pooled, _) = Op::new(Kind::Pool, [7, 1]).check::<f32>(device(), &rows, &array![[0.0, 0.0, 0.0, 0.0, 56.0]]);
    assert_eq!(pooled[[0, 0, 6, 0]], 57.0);
}

#[test]
fn a_rotated_roi_turns_x_toward_y_by_any_angle() {
    let features = Generator::new(6).noise((1, 4, 12, 12));
    let (upright, _) =
        Op::new(Kind::Mean, [3, 3]).check::<f32>(device(), &features, &array![[0.0, 2.0, 3.0, 7.0, 8.0]]);
    let angles = [0.0, FRAC_PI_2, 1e-30, -1000.5, 1e9, 3e38, f32::NAN, f32::INFINITY];
    let rois = Array2::from(angles.map(|angle| [0.0, 4.5, 5.5, 5.0, 5.0, angle]).to_vec());
    let (turned, _) = Op::new(Kind::Rotated, [3, 3]).check::<f32>(device(), &features, &rois);
    assert_close(&turned.slice(s![..1, .., .., ..]), &upright);
    assert_close(&turned.slice(s![1..2, .., ..;-1, ..]).permuted_axes([0, 1, 3, 2]), &upright);
    assert!(turned.slice(s![6.., .., .., ..]).iter().all(|&value| value == 0.0));
}

#[test]
fn rotated_samples_right_on_the_edge_of_the_map_fall_on_the_same_side() {
    for (ratio, angle) in [(0, 0.0), (1, 0.0), (3, 0.0), (1, 1.0)] {
        let centres = [-1.0, 0.0, 2.0, 6.0].into_iter().flat_map(|x| [[x, 3.0], [3.0, x]]);
        let rois = centres.flat_map(|[x, y]| (1..15_u8).map(move |side| [0.0, x, y, side.into(), 5.0, angle]));
        let op = Op { ratio, aligned: false, ..Op::new(Kind::Rotated, [7, 7]) };
        op.check::<f32>(device(), &Array4::ones((1, 1, 6, 6)), &rois.collect::<Vec<_>>().into());
    }
}

#[test]
fn rounding_does_not_build_up_over_the_most_samples_of_a_rotated_roi() {
    let op = Op { ratio: 64, ..Op::new(Kind::Rotated, [7, 7]) };
    op.check::<f32>(device(), &Array4::ones((1, 1, 1, 1)), &array![[0.0, 0.5, 0.5, 0.0, 0.0, 0.0]]);
}

#[test]
fn enormous_and_non_finite_rotated_rois_end_quickly() {
    let sides = [1e4, 1e7, 1e12, 1e30, f32::MAX, f32::INFINITY, f32::NAN];
    let rois = sides.iter().flat_map(|&far| {
        [[0.0, 3.0, 3.0, far, far, 0.7], [0.0, 3.0, 3.0, far, 2.0, 0.0], [0.0, far, 3.0, 2.0, 2.0, 0.7]]
    });
    Op::new(Kind::Rotated, [3, 3]).check::<f16>(
        device(),
        &Array4::ones((1, 1, 8, 8)),
        &rois.collect::<Vec<_>>().into(),
    );
}

#[test]
fn no_rois_give_zero_gradients() {
    for op in KINDS.map(|kind| Op::new(kind, [7, 7])) {
        for device in both_devices() {
            let (output, gradient) =
                op.check::<f16>(device, &Array4::ones((1, 3, 5, 7)), &op.regions(&Array2::zeros((0, 5))));
            assert_eq!((output.len(), gradient), (0, Array4::default((1, 3, 5, 7))));
        }
    }
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let (features, rois) = (Array4::<f32>::ones((1, 1, 4, 4)), Array2::zeros((1, 5)));
    let grad = |size: [usize; 2]| Array4::zeros((1, 1, size[0], size[1]));
    let refused = |op: Op, features: &ArrayRef4<f32>, rois: &Array2<f32>, grad: Array4<f32>, word| {
        assert_refused(op.run(Some(device()), features, rois, &grad), op.run(None, features, rois, &grad), &[word]);
    };
    for op in KINDS.map(|kind| Op::new(kind, [2, 2])) {
        refused(op, &features, &op.regions(&array![[1.0, 0.0, 0.0, 1.0, 1.0]]), grad([2, 2]), "batch index");
        refused(op, &features, &op.regions(&rois), grad([2, 3]), "grad_output");
    }
    refused(Op::new(Kind::Rotated, [2, 2]), &features, &rois, grad([2, 2]), "[K, 6]");
    refused(Op { ratio: 65, ..Op::new(Kind::Max, [2, 2]) }, &features, &rois, grad([2, 2]), "sampling_ratio");
    refused(Op::new(KINDS[4], [2, 2]), &features.slice(s![.., .., ..1, ..]), &rois, grad([2, 2]), "features");
    refused(Op::new(KINDS[5], [1, 2]), &features, &rois, grad([1, 2]), "output_size");
    let on_device =
        device().roi_align_backward(&grad([2, 2]), [2, 1, 1, 1], &array![[2.0, 0.0, 0.0, 1.0, 1.0]], [2, 2]);
    assert!(on_device.unwrap_err().to_string().contains("batch index"));
}

mod pyramid {
    use super::*;

    const SCALES: [f32; 3] = [0.25, 0.125, 0.0625];

    fn options() -> MultiScaleOptions {
        MultiScaleOptions::new([7, 7], SCALES).canonical_size(64.0).sampling_ratio(2)
    }

    #[test]
    fn both_passes_match_the_reference_and_each_other() {
        let mut generator = Generator::new(7);
        let shapes = [0, 1, 2].map(|level| [2, 20, 40 >> level, 56 >> level]);
        let (levels, rois) =
            (shapes.map(|shape| generator.noise(shape)), generator.rois(300, 2, [224.0, 160.0], 4.0..200.0));
        let (views, grad) = (levels.each_ref().map(|level| level.view()), generator.noise((300, 20, 7, 7)) / 10.0);
        let wanted = cpu::multi_scale_roi_align_backward(&grad, &shapes, &rois, options()).unwrap();
        for device in both_devices() {
            let output = device.multi_scale_roi_align(&views, &rois, options()).unwrap();
            assert_close(&output, &cpu::multi_scale_roi_align(&views, &rois, options()).unwrap());
            let backward = || device.multi_scale_roi_align_backward(&grad, &shapes, &rois, options()).unwrap();
            let gradients = backward();
            gradients.iter().zip(&wanted).for_each(|(got, wanted)| assert_close(got, wanted));
            let adjoint = levels.iter().zip(&gradients).map(|(level, gradient)| dot(level, gradient)).sum();
            approx::assert_abs_diff_eq!(dot(&output, &grad), adjoint, epsilon = 1e-3);
            assert!((0..10).all(|_| backward() == gradients));
        }
    }

    #[test]
    fn the_area_chooses_the_level_to_the_last_bit() {
        let levels = [1.0_f32, 2.0, 3.0].map(|value| Array4::from_elem((1, 1, 99, 99), value));
        let views = levels.each_ref().map(|level| level.view());
        let near_border = (0..80).map(|steps| f32::from_bits(32_f32.to_bits() - steps));
        let sides = [[0.0, 5.0], [-9.0, 9.0], [-40.0, -40.0], [31.0, 31.0], [64.0, 64.0], [200.0, 200.0]];
        let rois = sides.into_iter().chain(near_border.map(|side| [side, 32.0])).map(|[w, h]| [0.0, 0.0, 0.0, w, h]);
        let rois = Array2::from(rois.collect::<Vec<_>>());
        let pooled = device().multi_scale_roi_align(&views, &rois, options()).unwrap();
        assert_close(&pooled, &cpu::multi_scale_roi_align(&views, &rois, options()).unwrap());
        let chosen = pooled.slice(s![.., 0, 0, 0]).round();
        assert_eq!(chosen.slice(s![..7]), array![1.0, 0.0, 2.0, 1.0, 3.0, 3.0, 2.0]);
        assert_eq!(chosen.last(), Some(&1.0));

        let alone = device().multi_scale_roi_align(&views[..1], &rois, MultiScaleOptions::new([1, 1], [0.25])).unwrap();
        assert_close(&alone, &Array4::ones(alone.dim()));
    }

    #[test]
    fn bad_levels_are_refused_by_name() {
        let (fine, rois) = (Array4::<f32>::ones((2, 3, 4, 4)), Array2::zeros((1, 5)));
        let two = |scales: [f32; 2]| MultiScaleOptions::new([1, 1], scales);
        for (levels, options, word) in [
            (&[][..], options(), "features"),
            (&[fine.view(), fine.view()], options(), "spatial_scales"),
            (&[fine.view(), fine.view()], two([0.25, 0.5]), "spatial_scales"),
            (&[fine.view(), fine.view()], two([0.5, 0.25]).canonical_size(0.0), "canonical_size"),
            (&[fine.view(), fine.slice(s![.., 1.., .., ..])], two([0.5, 0.25]), "features.1"),
        ] {
            let on_device = device().multi_scale_roi_align(levels, &rois, options.clone());
            assert_refused(on_device, cpu::multi_scale_roi_align(levels, &rois, options), &[word]);
        }
    }
}
