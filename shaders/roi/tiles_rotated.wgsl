// tiles_rotated.wgsl: the sizes of gather.wgsl for rotated ROIs, where neighbouring pixels share no weights.

const TILE_HEIGHT = 4u;
const TILE_WIDTH = 8u;
const STRIP = 1u;
const LANES = 8u;
