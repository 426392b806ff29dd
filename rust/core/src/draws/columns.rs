//! The one route from a source to a kernel: a few columns at a time, made contiguous in cache.

use std::ops::Range;

use fearless_simd::Level;

use crate::math::simd::{LANES, Lookahead};
use crate::runtime::memory::grow;
use crate::{Result, Runner};

/// 4 MB. Memory delivers a wide strip of a row-major matrix faster than a narrow one, which gains
/// more than staying in the L2 cache would.
const TILE_CELLS: usize = 512 * 1024;
/// A wider strip is read no faster, and leaves fewer tasks to share out.
const MAX_WIDTH: usize = 128;
/// For very many draws a tile is narrower, since a larger one would fall out of cache.
const MAX_TILE_CELLS: usize = 1024 * 1024;
/// When a tile is asked for ahead, it and the one in use both fit the cache better at this width.
const READ_WIDTH: usize = 64;
/// A task's first tile is not asked for ahead, so a task takes up to this many of the widest.
const MAX_TILES: usize = 4;
/// But each thread should get this many, so that they all end at about the same time.
const TASKS_PER_THREAD: usize = 12;

/// Anything that can produce columns of draws: an array, group sums, a model's log-likelihood.
pub trait Columns: Sync {
    /// The length of every column.
    fn n_draws(&self) -> usize;
    /// The number of columns.
    fn n_columns(&self) -> usize;
    /// Writes `columns` to the tile's columns 0, 1, ...
    fn fill(&self, level: Level, columns: Range<usize>, tile: &mut Tile);
    /// The column itself, if its draws lie side by side as `f64`. That holds for all or for none.
    fn in_place(&self, _column: usize) -> Option<&[f64]> {
        None
    }
    /// Where in memory these columns are, if that is known.
    fn lookahead(&self, _columns: Range<usize>) -> Lookahead {
        Lookahead::default()
    }
}

/// A thread's working copy of some columns.
#[derive(Default)]
pub struct Tile {
    buffer: Vec<f64>,
    start: usize,
    n_draws: usize,
    stride: usize,
}

/// The distance between columns of `len` values: an odd number of cache lines, so that they do not
/// compete for one cache set.
pub fn padded_stride(len: usize) -> usize {
    (len.div_ceil(LANES) | 1) * LANES
}

impl Tile {
    /// Replaces the contents by `columns` of `source`.
    pub fn load(
        &mut self,
        level: Level,
        source: &dyn Columns,
        columns: Range<usize>,
    ) -> Result<()> {
        self.n_draws = source.n_draws();
        self.stride = padded_stride(self.n_draws);
        grow(&mut self.buffer, columns.len() * self.stride + LANES, 0.0)?;
        // Columns start on a cache line.
        self.start = self.buffer.as_ptr().align_offset(LANES * size_of::<f64>()).min(LANES);
        source.fill(level, columns, self);
        Ok(())
    }

    /// The draws of the tile's column `index`.
    pub fn column(&mut self, index: usize) -> &mut [f64] {
        &mut self.buffer[self.start + index * self.stride..][..self.n_draws]
    }

    /// All columns at once; column `j` starts at `j * stride`.
    pub fn values_and_stride(&mut self) -> (&mut [f64], usize) {
        (&mut self.buffer[self.start..], self.stride)
    }
}

/// How many columns one task should take.
pub fn tile_width(runner: &Runner, n_draws: usize, n_columns: usize) -> usize {
    let n_draws = n_draws.max(1);
    let whole_vectors = TILE_CELLS / n_draws / LANES * LANES;
    let in_cache = whole_vectors.clamp(LANES, MAX_WIDTH).min(MAX_TILE_CELLS / n_draws);
    // With two tasks for each thread, one that starts late does not hold up the rest.
    let threads = runner.threads_for(n_draws.saturating_mul(n_columns));
    let n_tasks = if threads > 1 { 2 * threads } else { 1 };
    in_cache.min(n_columns.div_ceil(n_tasks)).max(1)
}

/// Calls `work(scratch, column index, column, output)` for the given columns of `source`, in
/// parallel. There is one output per column, and `work` may overwrite the column.
pub fn for_each_column<Output: Send, Scratch>(
    runner: &Runner,
    source: &dyn Columns,
    columns: Range<usize>,
    outputs: &mut [Output],
    scratch: impl Fn() -> Scratch + Sync,
    work: impl Fn(&mut Scratch, usize, &mut [f64], &mut Output) -> Result<()> + Sync,
) -> Result<()> {
    for_each_column_of(
        runner,
        [source],
        columns,
        outputs,
        scratch,
        |scratch, index, [column], output| work(scratch, index, column, output),
    )
}

/// [`for_each_column`] over several sources of one shape, side by side.
pub fn for_each_column_of<const N: usize, Output: Send, Scratch>(
    runner: &Runner,
    sources: [&dyn Columns; N],
    columns: Range<usize>,
    outputs: &mut [Output],
    scratch: impl Fn() -> Scratch + Sync,
    work: impl Fn(&mut Scratch, usize, [&mut [f64]; N], &mut Output) -> Result<()> + Sync,
) -> Result<()> {
    let n_draws = sources[0].n_draws();
    let (level, width) = (runner.level, tile_width(runner, N * n_draws, columns.len()));
    runner.for_each(
        n_draws.saturating_mul(N * columns.len()),
        outputs[..columns.len()].chunks_mut(width).enumerate(),
        || (std::array::from_fn::<Tile, N, _>(|_| Tile::default()), scratch()),
        |(tiles, scratch), (task, outputs)| {
            let first = columns.start + task * width;
            for (tile, source) in tiles.iter_mut().zip(sources) {
                tile.load(level, source, first..first + outputs.len())?;
            }
            for (slot, output) in outputs.iter_mut().enumerate() {
                let columns = tiles.each_mut().map(|tile| tile.column(slot));
                work(scratch, first + slot, columns, output)?;
            }
            Ok(())
        },
    )
}

/// [`for_each_column`] for work that only reads. Columns that need no copy get none, and `work` is
/// told what will be read after them.
pub fn read_each_column<Output: Send, Scratch>(
    runner: &Runner,
    source: &dyn Columns,
    columns: Range<usize>,
    outputs: &mut [Output],
    scratch: impl Fn() -> Scratch + Sync,
    work: impl Fn(&mut Scratch, usize, &[f64], &mut Lookahead, &mut Output) -> Result<()> + Sync,
) -> Result<()> {
    let (level, n_draws) = (runner.level, source.n_draws());
    let widest = tile_width(runner, n_draws, columns.len());
    let width = if source.in_place(columns.start).is_some() { 1 } else { widest.min(READ_WIDTH) };
    let n_threads = runner.threads_for(n_draws.saturating_mul(columns.len()));
    let task_width =
        widest * (columns.len() / (widest * n_threads * TASKS_PER_THREAD)).clamp(1, MAX_TILES);
    runner.for_each(
        n_draws.saturating_mul(columns.len()),
        outputs[..columns.len()].chunks_mut(task_width).enumerate(),
        || (Tile::default(), scratch()),
        |(tile, scratch), (task, outputs)| {
            let start = columns.start + task * task_width;
            let end = start + outputs.len();
            for (first, outputs) in (start..).step_by(width).zip(outputs.chunks_mut(width)) {
                let next = first + outputs.len();
                let mut ahead = source.lookahead(next..end.min(next + width));
                if let Some(column) = source.in_place(first) {
                    work(scratch, first, column, &mut ahead, &mut outputs[0])?;
                    continue;
                }
                tile.load(level, source, first..next)?;
                for (slot, output) in outputs.iter_mut().enumerate() {
                    work(scratch, first + slot, tile.column(slot), &mut ahead, output)?;
                }
            }
            Ok(())
        },
    )
}
