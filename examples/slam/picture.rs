//! Paths and point clouds, seen from above.

use anyops::ndarray::{Array2, ArrayView1};
use image::{Rgb, RgbImage, imageops};

const SIDE: u32 = 480;
/// How much of the world a view shows, across.
const REACH: f32 = 4.6;

/// A view for each path and cloud. The ground is blue where it is low, and yellow where it is high.
pub fn side_by_side(true_path: &Array2<f32>, views: &[(Array2<f32>, Array2<f32>)]) -> RgbImage {
    let middle = [0, 1].map(|axis| {
        let places = true_path.column(axis);
        places.fold(f32::MAX, |a, &b| a.min(b)).midpoint(places.fold(f32::MIN, |a, &b| a.max(b)))
    });
    let dot = |view: &mut RgbImage, point: ArrayView1<'_, f32>, size: u32, colour| {
        let [x, y] = [0, 1].map(|axis| ((point[axis] - middle[axis]) / REACH + 0.5) * SIDE as f32 - size as f32 / 2.0);
        imageops::replace(view, &RgbImage::from_pixel(size, size, colour), x as i64, y as i64);
    };
    let mut sheet = RgbImage::new(views.len() as u32 * SIDE, SIDE);
    for (index, (path, cloud)) in (0..).zip(views) {
        let mut view = RgbImage::from_pixel(SIDE, SIDE, Rgb([16, 16, 22]));
        for point in cloud.outer_iter() {
            let height = ((1.45 - point[2]) / 0.5).clamp(0.0, 1.0);
            let colour = [(20.0, 200.0), (60.0, 190.0), (130.0, 70.0)].map(|(low, high)| low + height * (high - low));
            dot(&mut view, point, 2, Rgb(colour.map(|value| value as u8)));
        }
        for (path, size, colour) in [(true_path, 5, Rgb([255; 3])), (path, 3, Rgb([230, 30, 30]))] {
            for (from, to) in path.outer_iter().zip(path.outer_iter().skip(1)) {
                (0..32)
                    .for_each(|step| dot(&mut view, (&from + (&to - &from) * step as f32 / 32.0).view(), size, colour));
            }
        }
        imageops::replace(&mut sheet, &view, index * i64::from(SIDE), 0);
    }
    sheet
}
