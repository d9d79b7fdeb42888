//! What the family's descriptions share.

use ndarray::{Array2, array};

use crate::error::Result;
use crate::op::*;

pub const POSES: Input = input("poses", Role::Positions(Frame::Poses));
pub const DISPS: Input = input("disps", Role::Floats);
pub const INTRINSICS: Input = input("intrinsics", Role::Floats);
pub const II: Opt = frames("ii");
pub const JJ: Opt = frames("jj");

pub const fn frames(name: &'static str) -> Opt {
    Opt { is_tensor: true, ..ints(name) }
}

pub fn keyframe_shapes(call: &Call) -> [&[usize]; 3] {
    ["poses", "disps", "intrinsics"].map(|name| call.shape(name))
}

/// The shape of so many maps.
pub fn maps(call: &Call, count: Size) -> Result<Vec<Size>> {
    Ok(vec![count, call.axis("disps", 1)?, call.axis("disps", 2)?])
}

/// [`either!`], with `poses`, `disps` and `intrinsics` before the other arguments.
macro_rules! on_keyframes {
    ($run:expr, |$given:ident| $op:ident($($argument:expr),*) => $outputs:expr) => {
        either!($run, |$given| $op(
            &$given.get::<f32, ndarray::Ix2>("poses")?,
            &$given.get::<f32, ndarray::Ix3>("disps")?,
            &$given.get::<f32, ndarray::Ix1>("intrinsics")?,
            $($argument),*
        ) => $outputs)
    };
}

pub(super) use on_keyframes;

/// The shape of the samples' `disps`.
pub const SAMPLE_MAPS: [usize; 3] = [7, 6, 9];

/// A camera that slides along a wall, whose picture moves 0.8 pixels to the right from each frame to the next.
pub fn flight(draw: &mut Draw) -> Sample {
    let line = Array2::from_shape_fn((7, 7), |(frame, column)| [0.1 * frame as f32, 0., 0., 0., 0., 0., 1.][column]);
    Sample::default()
        .input("poses", line + 0.01 * draw.noise((7, 7)))
        .input("disps", 1.0 + 0.1 * draw.noise(SAMPLE_MAPS))
        .input("intrinsics", array![8.0_f32, 7.5, 4.2, 2.9])
}
