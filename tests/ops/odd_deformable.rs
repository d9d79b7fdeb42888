//! The deformable ops on raw bit patterns, odd strides and any geometry. Device and reference must agree, or refuse alike.

use anyops::ndarray::{Array, Dimension, IntoDimension};
use anyops::{DeformConvOptions, cpu, f16};
use proptest::array::{uniform2, uniform4};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::common::{Feature, device, seeded};
use crate::odd::{Sprinkle, Strided, agree, assert_close_where_unmarked as close, count, marked, signed_odd, sprinkle};

#[derive(Clone, Debug)]
struct Inputs {
    places: Vec<f32>,
    sprinkles: [Sprinkle; 4],
    style: u32,
}

prop_compose! {
    fn inputs(unit: f32)(
        mut places in vec(prop_oneof![1 => signed_odd(), 5 => (-8..20).prop_map(move |steps| steps as f32 * unit)], 61),
        mut sprinkles in uniform4(sprinkle()),
        has_odd_features: bool,
        style: u32,
    ) -> Inputs {
        if has_odd_features {
            // Which cell of weight zero a position just below a whole number touches is a matter of rounding.
            places.iter_mut().filter(|place| place.abs() < 1e-7).for_each(|place| *place = 0.0);
        } else {
            sprinkles.iter_mut().for_each(|sprinkle| sprinkle.values.clear());
        }
        Inputs { places, sprinkles, style }
    }
}

impl Inputs {
    fn places<D: Dimension>(&self, shape: impl IntoDimension<Dim = D>) -> Strided<f32, D> {
        let mut places = self.places.iter().cycle();
        Strided::new(Array::from_shape_simple_fn(shape, || *places.next().unwrap()), self.style)
    }

    fn check_attention<T: Feature>(&self, levels: &[[usize; 2]], [batch, queries, heads, depth]: [usize; 4]) {
        let cells = levels.iter().map(|[height, width]| height.min(&9) * width.min(&9)).sum();
        let value = self.sprinkles[0].over::<T, _>([batch, cells, heads, depth]);
        let weights = self.sprinkles[1].over::<f32, _>([batch, queries, heads, levels.len(), 2]);
        let grad = self.sprinkles[2].over::<T, _>([batch, queries, heads * depth]);
        let locations = self.places([batch, queries, heads, levels.len(), 2, 2]);
        let (value, locations, weights, grad) = (value.view(), locations.view(), weights.view(), grad.view());

        let wanted = cpu::deformable_attention(&marked(&value), levels, &locations, &marked(&weights));
        agree(device().deformable_attention(&value, levels, &locations, &weights), wanted, |got, wanted| {
            close(&got, &wanted)
        });
        let wanted =
            cpu::deformable_attention_backward(&marked(&grad), &marked(&value), levels, &locations, &marked(&weights));
        agree(
            device().deformable_attention_backward(&grad, &value, levels, &locations, &weights),
            wanted,
            |got, wanted| {
                close(&got.value, &wanted.value);
                close(&got.locations, &wanted.locations);
                close(&got.weights, &wanted.weights);
            },
        );
    }

    fn check_conv<T: Feature>(&self, layer: &Layer) {
        let Layer { size, kernel, stride, padding, dilation, groups, heads, .. } = *layer;
        let [height, width] = [0, 1].map(|axis| {
            let reach = dilation[axis].min(9) * (kernel[axis] - 1);
            (size[axis] + 2 * padding[axis].min(9)).saturating_sub(reach + 1) / stride[axis].max(1) + 1
        });
        let (channels, outputs, planes) = (groups * heads * layer.run, 3 * groups, heads * kernel[0] * kernel[1]);
        let features = self.sprinkles[0].over::<T, _>([2, channels, size[0], size[1]]);
        let weight = self.sprinkles[1].over::<T, _>([outputs, channels / groups, kernel[0], kernel[1]]);
        let grad = self.sprinkles[2].over::<T, _>([2, outputs, height, width]);
        let (mask, offsets) =
            (self.sprinkles[3].over([2, planes, height, width]), self.places([2, 2 * planes, height, width]));
        let (features, offsets, weight, mask, grad) =
            (features.view(), offsets.view(), weight.view(), mask.view(), grad.view());
        let (tame_features, tame_weight, tame_mask) = (marked(&features), marked(&weight), marked(&mask));
        let options = DeformConvOptions::new().stride(stride).padding(padding).dilation(dilation);
        let options = || options.clone().slope_at_minus_one(layer.slope_at_minus_one);

        let wanted = cpu::deform_conv(&tame_features, &offsets, &tame_weight, None, Some(&tame_mask), options());
        let got = device().deform_conv(&features, &offsets, &weight, None, Some(&mask), options());
        agree(got, wanted, |got, wanted| close(&got, &wanted));
        let wanted = cpu::deform_conv_backward(
            &marked(&grad),
            &tame_features,
            &offsets,
            &tame_weight,
            Some(&tame_mask),
            options(),
        );
        agree(
            device().deform_conv_backward(&grad, &features, &offsets, &weight, Some(&mask), options()),
            wanted,
            |got, wanted| {
                close(&got.features, &wanted.features);
                close(&got.offsets, &wanted.offsets);
                close(&got.weight, &wanted.weight);
                close(&got.mask.unwrap(), &wanted.mask.unwrap());
                close(&got.bias, &wanted.bias);
            },
        );
    }
}

#[derive(Clone, Debug)]
struct Layer {
    size: [usize; 2],
    kernel: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
    groups: usize,
    heads: usize,
    run: usize,
    slope_at_minus_one: bool,
}

prop_compose! {
    fn layer()(
        size in uniform2(1..9_usize),
        kernel in uniform2(1..4_usize),
        stride in uniform2(count(&[1, 2, 3])),
        padding in uniform2(count(&[0, 1, 2])),
        dilation in uniform2(count(&[1, 2])),
        [groups, heads] in uniform2(1..4_usize),
        run in 1..6_usize,
        slope_at_minus_one: bool,
    ) -> Layer {
        Layer { size, kernel, stride, padding, dilation, groups, heads, run, slope_at_minus_one }
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn attention_agrees(
        inputs in inputs(1.0 / 16.0),
        levels in vec(uniform2(count(&[1, 2, 3, 5, 8])), 0..6),
        sizes in (1..3_usize, 1..9_usize, 1..4_usize, 1..10_usize),
    ) {
        inputs.check_attention::<f32>(&levels, sizes.into());
        inputs.check_attention::<f16>(&levels, sizes.into());
    }

    #[test]
    fn convolutions_agree(inputs in inputs(0.25), layer in layer()) {
        inputs.check_conv::<f32>(&layer);
        inputs.check_conv::<f16>(&layer);
    }
}
