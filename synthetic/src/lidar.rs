//! A street, as a spinning scanner on a car's roof sees it.

use ndarray::Array2;

use crate::Generator;

const BEAMS: usize = 64;
const ROAD_HEIGHT: f32 = -1.73;
const MAX_RANGE: f32 = 70.0;

/// An upright box on the road: its lowest and highest corner, and its reflectance.
struct Solid([f32; 3], [f32; 3], f32);

impl Solid {
    fn new([x, y]: [f32; 2], [length, width, height]: [f32; 3], reflectance: f32) -> Self {
        Self([x, y - width / 2.0, ROAD_HEIGHT], [x + length, y + width / 2.0, ROAD_HEIGHT + height], reflectance)
    }

    /// How far a ray from the origin goes before it meets the box.
    fn distance(&self, ray: [f32; 3]) -> Option<f32> {
        let (mut enters, mut leaves) = (0.0_f32, f32::INFINITY);
        for (axis, step) in ray.into_iter().enumerate() {
            let (low, high) = (self.0[axis] / step, self.1[axis] / step);
            (enters, leaves) = (enters.max(low.min(high)), leaves.min(low.max(high)));
        }
        (enters < leaves).then_some(enters)
    }
}

impl Generator {
    /// Rows of `x y z reflectance` from the quarter turn ahead, like a KITTI frame cut to the camera's view.
    ///
    /// Each of 64 beams fires `shots` times. With 320 there are about 19,000 points.
    pub fn street(&mut self, shots: usize) -> Array2<f32> {
        let mut solids = vec![];
        for side in [-1.0, 1.0] {
            for block in 0..8 {
                let x = 4.0 + 8.0 * block as f32;
                let house = [x, side * self.uniform(16.0..24.0)];
                solids.push(Solid::new(house, [self.uniform(4.0..7.5), 8.0, 9.0], 0.3));
                solids.push(Solid::new([x + self.uniform(0.0..8.0), side * 8.0], [0.3, 0.3, 5.0], 0.5));
                let car = [x + self.uniform(1.0..3.5), side * self.uniform(2.5..6.0)];
                if self.uniform(0.0..1.0) < 0.6 {
                    solids.push(Solid::new(car, [4.2, 1.8, 1.45], 0.8));
                }
            }
        }
        let points = (0..BEAMS * shots).filter_map(|shot| {
            let pitch = (2.0 - 18.0 * (shot / shots) as f32 / BEAMS as f32).to_radians();
            let yaw = (90.0 * (shot % shots) as f32 / shots as f32 - 45.0).to_radians();
            let ray = [pitch.cos() * yaw.cos(), pitch.cos() * yaw.sin(), pitch.sin()];
            let road = (ray[2] < 0.0).then(|| (ROAD_HEIGHT / ray[2], 0.15));
            let hits = solids.iter().filter_map(|solid| Some((solid.distance(ray)?, solid.2))).chain(road);
            let (distance, reflectance) = hits.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|hit| hit.0 < MAX_RANGE)?;
            let [x, y, z] = ray.map(|step| step * distance + 0.01 * self.jitter());
            Some([x, y, z, reflectance + self.uniform(-0.1..0.1)])
        });
        points.collect::<Vec<_>>().into()
    }
}
