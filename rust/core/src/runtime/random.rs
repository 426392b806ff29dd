//! Random streams that depend on a seed and a task's identity, never on threads or order.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// The generator for task number `stream` under `seed`.
pub fn stream(seed: u64, stream: u64) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(stream);
    rng
}
