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
/// Sources that are read side by side share it.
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

/// One column, as the work on it sees it.
pub struct Column<'a> {
    /// Its draws.
    pub values: &'a [f64],
    /// What will be read after it from the same source. Long loops of arithmetic ask for that.
    pub ahead: &'a mut Lookahead,
}

/// Calls `work(scratch, column index, that column of each source, output)` for the given columns
/// of some sources of one shape, in parallel. There is one output per column.
pub fn for_each_column<const N: usize, Output: Send, Scratch>(
    runner: &Runner,
    sources: [&dyn Columns; N],
    columns: Range<usize>,
    outputs: &mut [Output],
    scratch: impl Fn() -> Scratch + Sync,
    work: impl Fn(&mut Scratch, usize, [Column; N], &mut Output) -> Result<()> + Sync,
) -> Result<()> {
    let (level, height) = (runner.level, N * sources[0].n_draws());
    let (cells, widest) =
        (height.saturating_mul(columns.len()), tile_width(runner, height, columns.len()));
    let needs_no_copy = sources.iter().all(|source| source.in_place(columns.start).is_some());
    let width = if needs_no_copy { 1 } else { widest.min(READ_WIDTH / N) };
    let n_tasks = runner.threads_for(cells) * TASKS_PER_THREAD;
    let task_width = widest * (columns.len() / (widest * n_tasks)).clamp(1, MAX_TILES);
    runner.for_each(
        cells,
        outputs[..columns.len()].chunks_mut(task_width).enumerate(),
        || (sources.map(Reader::new), scratch()),
        |(readers, scratch), (task, outputs)| {
            let start = columns.start + task * task_width;
            let end = start + outputs.len();
            for (first, outputs) in (start..).step_by(width).zip(outputs.chunks_mut(width)) {
                let next = first + outputs.len();
                for reader in readers.iter_mut() {
                    reader.move_to(level, first..next, next..end.min(next + width))?;
                }
                for (index, output) in (first..).zip(outputs) {
                    work(scratch, index, readers.each_mut().map(|own| own.column(index)), output)?;
                }
            }
            Ok(())
        },
    )
}

/// A thread's place in one source. Columns that need no copy get none.
struct Reader<'a> {
    source: &'a dyn Columns,
    tile: Tile,
    /// The source's column that is the tile's first.
    first: usize,
    ahead: Lookahead,
}

impl<'a> Reader<'a> {
    fn new(source: &'a dyn Columns) -> Self {
        Self { source, tile: Tile::default(), first: 0, ahead: Lookahead::default() }
    }

    fn move_to(&mut self, level: Level, columns: Range<usize>, next: Range<usize>) -> Result<()> {
        (self.first, self.ahead) = (columns.start, self.source.lookahead(next));
        if self.source.in_place(columns.start).is_none() {
            self.tile.load(level, self.source, columns)?;
        }
        Ok(())
    }

    fn column(&mut self, index: usize) -> Column<'_> {
        let values = match self.source.in_place(index) {
            Some(values) => values,
            None => self.tile.column(index - self.first),
        };
        Column { values, ahead: &mut self.ahead }
    }
}
