// layout.wgsl: how the system of the poses is stored. The host's side is in `system.rs`.
//
// A tile is SIDE rows of SIDE floats, and holds the blocks of SEATS by SEATS poses. Its row USED has the right-hand
// side of its columns, which the factorisation then solves forward like any other row. The rest is zeros.
// A pose's place is SEATS times its column of tiles, plus its seat there.

const SEATS = 5u;
const USED = 30u;
const SIDE = 32u;
const TILE = 1024u;

// `steps` starts with a flag, which is not 0 if the solve has failed. Each place's six numbers follow.
const FIRST_STEP = 1u;
