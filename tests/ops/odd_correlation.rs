//! The correlation ops on raw bit patterns and odd strides. Device and reference must agree, or refuse alike.

use anyops::CorrelationMethod::{Auto, OnDemand, Volume};
use anyops::ndarray::{Array4, ArrayView, Ix4};
use anyops::{CorrelationOptions, cpu, f16};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::common::{Feature, device, seeded};
use crate::odd::{Sprinkle, Strided, agree, assert_close_where_unmarked as close, count, marked, signed_odd, sprinkle};

const COORDS: [usize; 4] = [2, 2, 3, 5];

#[derive(Clone, Debug)]
struct Inputs {
    coords: Strided<f32, Ix4>,
    sprinkles: [Sprinkle; 3],
    radius: usize,
}

prop_compose! {
    fn inputs()(
        positions in vec(prop_oneof![signed_odd(), -5.0..12.0_f32, (-5..12).prop_map(|whole| whole as f32)], 60),
        mut sprinkles in prop::array::uniform3(sprinkle()),
        has_odd_features: bool,
        radius in count(&[0, 3]),
        style: u32,
    ) -> Inputs {
        let mut coords = Array4::from_shape_vec(COORDS, positions).unwrap();
        if has_odd_features {
            // Which cell of weight zero a position just below a whole number touches is a matter of rounding.
            coords.mapv_inplace(|position| if position.abs() < 1e-9 { 0.0 } else { position });
        } else {
            sprinkles.iter_mut().for_each(|sprinkle| sprinkle.values.clear());
        }
        Inputs { coords: Strided::new(coords, style), sprinkles, radius }
    }
}

impl Inputs {
    fn grad_output<T: Feature>(&self, levels: usize) -> Strided<T, Ix4> {
        self.sprinkles[2].over([2, levels.min(3) * (2 * self.radius.min(3) + 1).pow(2), 3, 5])
    }

    fn check_lookup<T: Feature>(&self, planes: &[[usize; 2]]) {
        let (coords, radius) = (self.coords.view(), self.radius);
        let volumes: Vec<_> =
            planes.iter().map(|&[h, w]| self.sprinkles[0].over::<T, _>([2, 3, 5, h.min(9), w.min(9)])).collect();
        let volumes: Vec<_> = volumes.iter().map(Strided::view).collect();
        let tame: Vec<_> = volumes.iter().map(|volume| marked(volume)).collect();
        let wanted = cpu::correlation_lookup(&tame.iter().map(ArrayView::from).collect::<Vec<_>>(), &coords, radius);
        agree(device().correlation_lookup(&volumes, &coords, radius), wanted, |got, wanted| close(&got, &wanted));

        let grad = self.grad_output::<T>(planes.len());
        let got = device().correlation_lookup_backward(&grad.view(), planes, &coords, radius);
        agree(got, cpu::correlation_lookup_backward(&marked(&grad.view()), planes, &coords, radius), |got, wanted| {
            got.iter().zip(&wanted).for_each(|(got, wanted)| close(got, wanted));
        });
    }

    /// With `is_tame`, the scale is not large.
    fn check_correlation<T: Feature>(&self, options: &CorrelationOptions, levels: usize, is_tame: bool) {
        let maps = [self.sprinkles[0].over::<T, _>([2, 5, 3, 5]), self.sprinkles[1].over([2, 5, 6, 9])];
        let ([fmap1, fmap2], coords, grad) =
            (maps.each_ref().map(Strided::view), self.coords.view(), self.grad_output(levels));
        let [tame1, tame2, tame_grad] = [fmap1, fmap2, grad.view()].map(|array| marked(&array));
        let compare = |got: Array4<T>, wanted: Array4<T>| {
            if is_tame { close(&got, &wanted) } else { assert_eq!(got.shape(), wanted.shape()) }
        };

        let wanted = cpu::correlation(&tame1, &tame2, &coords, options.clone());
        agree(device().correlation(&fmap1, &fmap2, &coords, options.clone()), wanted.clone(), compare);
        let pyramid = device().correlation_pyramid(&fmap1, &fmap2, options.clone());
        agree(pyramid.and_then(|pyramid| device().pyramid_lookup(&pyramid, &coords)), wanted, compare);

        let got = device().correlation_backward(&grad.view(), &fmap1, &fmap2, &coords, options.clone());
        agree(got, cpu::correlation_backward(&tame_grad, &tame1, &tame2, &coords, options.clone()), |got, wanted| {
            compare(got.fmap1, wanted.fmap1);
            compare(got.fmap2, wanted.fmap2);
        });
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn lookups_agree(
        inputs in inputs(),
        planes in vec(prop::array::uniform2(prop_oneof![20 => 0..9_usize, 1 => select(&[1 << 24, usize::MAX][..])]), 0..4),
    ) {
        inputs.check_lookup::<f32>(&planes);
        inputs.check_lookup::<f16>(&planes);
    }

    #[test]
    fn correlations_agree(
        inputs in inputs(),
        levels in count(&[1, 2, 3]),
        scale in prop_oneof![3 => Just(0.5), 1 => signed_odd()],
        method in select(&[Auto, Volume, OnDemand][..]),
        budget in count(&[1, 1 << 20]),
        frames in prop::option::of(prop::array::uniform2(prop::array::uniform2(count(&[0, 1])))),
    ) {
        let options = CorrelationOptions::new(inputs.radius, levels).scale(scale).method(method).volume_budget(budget);
        let options = frames.map_or(options.clone(), |[ii, jj]| options.frames(ii, jj));
        inputs.check_correlation::<f32>(&options, levels, scale.abs() <= 1.0);
        inputs.check_correlation::<f16>(&options, levels, scale.abs() <= 1.0);
    }
}
