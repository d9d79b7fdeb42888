//! Keypoints of a frame and the points that each gathers, as PointNet++ and PV-RCNN choose them, seen from above.

use anyops::ndarray::{Array2, ArrayRef2, ArrayView1, Axis};
use anyops::{BallOptions, Device, cpu};
use image::{Rgb, RgbImage};

use crate::networks::Result;

pub const KEYPOINTS: usize = 256;
pub const RADIUS: f32 = 0.8;
const MAX_NEIGHBOURS: usize = 256;
const SIDE: u32 = 900;
const COLOURS: [[u8; 3]; 6] =
    [[255, 99, 88], [255, 190, 50], [110, 220, 100], [60, 205, 220], [120, 150, 255], [230, 120, 240]];

pub struct Neighbourhoods {
    keypoints: Array2<f32>,
    /// For each keypoint, rows of the points, and then −1.
    pub neighbours: Array2<i32>,
}

impl Neighbourhoods {
    /// Fails if the device and the references differ.
    pub fn find(device: &Device, points: &ArrayRef2<f32>) -> Result<Self> {
        let (picks, ball) = (device.farthest_points(points, KEYPOINTS)?, BallOptions::new(RADIUS, MAX_NEIGHBOURS));
        let keypoints = points.select(Axis(0), &rows(picks.view()).collect::<Vec<_>>());
        let neighbours = device.ball_query(points, &keypoints, None, None, ball.clone())?;
        if picks != cpu::farthest_points(points, KEYPOINTS)?
            || neighbours != cpu::ball_query(points, &keypoints, None, None, ball)?
        {
            return Err("the keypoints or their neighbours differ from the CPU reference's".into());
        }
        Ok(Self { keypoints, neighbours })
    }

    /// Points are grey, or in the colour of their keypoint's circle. The car looks up.
    pub fn draw(&self, points: &ArrayRef2<f32>) -> RgbImage {
        let ends = [0, 1].map(|axis| {
            let places = self.keypoints.column(axis);
            (places.fold(f32::MAX, |a, &b| a.min(b)), places.fold(f32::MIN, |a, &b| a.max(b)))
        });
        let scale = SIDE as f32 / (ends.iter().map(|(low, high)| high - low).fold(0.0, f32::max) + 4.0 * RADIUS);
        let mut picture = RgbImage::from_pixel(SIDE, SIDE, Rgb([16, 16, 22]));
        let mut dot = |place: [f32; 2], size: u32, colour| {
            let [row, column] = [0, 1]
                .map(|axis| (SIDE - size) as f32 / 2.0 - (place[axis] - ends[axis].0.midpoint(ends[axis].1)) * scale);
            if [row, column].iter().all(|at| (0.0..(SIDE - size) as f32).contains(at)) {
                (0..size * size).for_each(|at| picture[(column as u32 + at % size, row as u32 + at / size)] = colour);
            }
        };
        let place_of = |point: ArrayView1<'_, f32>| [point[0], point[1]];
        points.outer_iter().for_each(|point| dot(place_of(point), 1, Rgb([110, 110, 120])));
        let colours = COLOURS.into_iter().map(Rgb).cycle();
        for ((keypoint, neighbours), colour) in self.keypoints.outer_iter().zip(self.neighbours.rows()).zip(colours) {
            rows(neighbours).for_each(|row| dot(place_of(points.row(row)), 2, colour));
            for (sin, cos) in (0..360_u16).map(|degrees| f32::from(degrees).to_radians().sin_cos()) {
                dot([keypoint[0] + RADIUS * cos, keypoint[1] + RADIUS * sin], 1, Rgb(colour.0.map(|value| value / 2)));
            }
        }
        self.keypoints.outer_iter().for_each(|keypoint| dot(place_of(keypoint), 3, Rgb([255; 3])));
        picture
    }
}

fn rows(indices: ArrayView1<'_, i32>) -> impl Iterator<Item = usize> {
    indices.into_iter().filter_map(|&row| row.try_into().ok())
}
