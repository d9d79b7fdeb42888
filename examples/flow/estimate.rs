//! From two grey images to the flow between them.

use anyops::ndarray::{Array2, Array3, Array4, ArrayView2, Axis, indices, s};
use anyops::{CorrelationOptions, Device, Error};

/// The side of the patch that describes a pixel.
const PATCH: usize = 5;
/// How far one lookup searches.
const RADIUS: usize = 3;
const SIDE: usize = 2 * RADIUS + 1;
const LOOKUPS_PER_SCALE: usize = 2;
/// Images are halved until their shorter side is below this.
const SMALLEST_SIDE: usize = 48;
/// Patches with less contrast than this count for less.
const NOISE: f32 = 0.01;
/// What a step of one pixel must gain in score. It keeps flat regions still.
const STEP_COST: f32 = 0.01;

/// `[2, H, W]`: how far each pixel of `first` moves along x and y.
pub fn flow(device: &Device, first: &Array2<f32>, second: &Array2<f32>) -> Result<Array3<f32>, Error> {
    let (height, width) = first.dim();
    let mut flow = Array3::zeros((2, height, width));
    if height.min(width) >= SMALLEST_SIDE {
        let coarse = self::flow(device, &halve(first), &halve(second))?;
        for ((axis, y, x), motion) in flow.indexed_iter_mut() {
            *motion = 2.0 * coarse[[axis, y / 2, x / 2]];
        }
    }
    // Small scales get a volume, and large ones are looked up on demand.
    let options = CorrelationOptions::new(RADIUS, 1).scale(1.0).volume_budget(64 << 20);
    let pyramid = device.correlation_pyramid(&features(first), &features(second), options)?;
    for _ in 0..LOOKUPS_PER_SCALE {
        let coords =
            Array4::from_shape_fn((1, 2, height, width), |(_, axis, y, x)| [x, y][axis] as f32 + flow[[axis, y, x]]);
        let mut scores = device.pyramid_lookup(&pyramid, &coords)?.remove_axis(Axis(0));
        // One patch is easily fooled, so its neighbours vote too.
        for mut plane in scores.outer_iter_mut() {
            blur_rows(blur_rows(plane.view()).t()).t().assign_to(&mut plane);
        }
        for (y, x) in indices((height, width)) {
            let [dx, dy] = best_step(|across, down| scores[[across * SIDE + down, y, x]]);
            flow[[0, y, x]] += dx;
            flow[[1, y, x]] += dy;
        }
        for mut plane in flow.outer_iter_mut() {
            median_filter(plane.view()).assign_to(&mut plane);
        }
    }
    Ok(flow)
}

/// The value that this fraction of `values` lies below.
pub fn quantile(values: &mut [f32], fraction: f32) -> f32 {
    *values.select_nth_unstable_by(((values.len() - 1) as f32 * fraction) as usize, f32::total_cmp).1
}

/// The square of `side` pixels around one. The image's edge repeats.
fn around<'a>(image: ArrayView2<'a, f32>, (y, x): (usize, usize), side: usize) -> impl Iterator<Item = f32> + use<'a> {
    let clamp = move |at: usize, size: usize| at.saturating_sub(side / 2).min(size - 1);
    (0..side * side).map(move |at| image[[clamp(y + at / side, image.nrows()), clamp(x + at % side, image.ncols())]])
}

/// Each pixel's patch, less its mean and of about unit length, so that a dot product is a normalised correlation.
fn features(image: &Array2<f32>) -> Array4<f32> {
    let mut features = Array4::zeros((1, PATCH * PATCH, image.nrows(), image.ncols()));
    for (y, x) in indices(image.dim()) {
        let mut patch = features.slice_mut(s![0, .., y, x]);
        patch.iter_mut().zip(around(image.view(), (y, x), PATCH)).for_each(|(feature, value)| *feature = value);
        patch -= patch.sum() / patch.len() as f32;
        patch /= (patch.pow2().sum() + NOISE * NOISE).sqrt();
    }
    features
}

fn halve(image: &Array2<f32>) -> Array2<f32> {
    let shape = (image.nrows().div_ceil(2), image.ncols().div_ceil(2));
    Array2::from_shape_fn(shape, |(y, x)| around(image.view(), (2 * y, 2 * x), 3).sum::<f32>() / 9.0)
}

fn blur_rows(plane: ArrayView2<'_, f32>) -> Array2<f32> {
    Array2::from_shape_fn(plane.dim(), |(y, x)| {
        let near = x.saturating_sub(2)..plane.ncols().min(x + 3);
        near.clone().map(|x| plane[[y, x]]).sum::<f32>() / near.len() as f32
    })
}

fn median_filter(plane: ArrayView2<'_, f32>) -> Array2<f32> {
    Array2::from_shape_fn(plane.dim(), |at| quantile(&mut around(plane, at, 7).collect::<Vec<_>>(), 0.5))
}

/// The offset of a window's best score, refined by a parabola through its neighbours along each axis.
fn best_step(score: impl Fn(usize, usize) -> f32) -> [f32; 2] {
    let offset = |step: usize| step as f32 - RADIUS as f32;
    let worth = |&(across, down): &(usize, usize)| score(across, down) - STEP_COST * offset(across).hypot(offset(down));
    let best = indices((SIDE, SIDE)).into_iter().max_by(|a, b| worth(a).total_cmp(&worth(b)));
    let (across, down) = best.expect("a window is not empty");
    let refine = |step: usize, score: &dyn Fn(usize) -> f32| {
        if step == 0 || step == SIDE - 1 {
            return offset(step);
        }
        let (before, after) = (score(step - 1), score(step + 1));
        let bend = (2.0 * score(step) - before - after).max(STEP_COST);
        offset(step) + (0.5 * (after - before) / bend).clamp(-0.5, 0.5)
    };
    [refine(across, &|step| score(step, down)), refine(down, &|step| score(across, step))]
}
