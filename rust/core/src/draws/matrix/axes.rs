//! Several strided axes as one index.

use crate::math::simd::LANES;

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    /// In elements.
    stride: isize,
}

/// Array axes that are flattened to one index in C order. Offsets are distances in elements from
/// the lowest address, so they are never negative.
pub(super) struct Axes(Vec<Axis>);

impl Axes {
    /// Drops axes of length 1, and merges neighbours that run on from each other in memory.
    pub fn new(shape: &[usize], strides: &[isize]) -> Self {
        let mut merged: Vec<Axis> = Vec::new();
        for (&len, &stride) in shape.iter().zip(strides).filter(|(len, _)| **len != 1) {
            match merged.last_mut() {
                Some(outer) if stride.checked_mul(len as isize) == Some(outer.stride) => {
                    *outer = Axis { len: outer.len * len, stride };
                }
                _ => merged.push(Axis { len, stride }),
            }
        }
        Self(merged)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|axis| axis.len).product()
    }

    pub fn smallest_stride(&self) -> usize {
        self.0.iter().map(|axis| axis.stride.unsigned_abs()).min().unwrap_or(usize::MAX)
    }

    /// The distance from each element to the next, if that is always the same.
    pub fn step(&self) -> Option<isize> {
        if let [only] = self.0[..] { Some(only.stride) } else { None }
    }

    /// Elements lie side by side in stretches of this length, each starting at a multiple of it.
    pub fn adjacent_len(&self) -> usize {
        match self.0.last() {
            Some(inner) if inner.stride == 1 => inner.len,
            _ => 1,
        }
    }

    /// The offset of one element.
    #[inline]
    pub fn offset(&self, mut index: usize) -> usize {
        let mut offset = 0;
        for axis in self.0.iter().rev() {
            let (outer_index, position) = axis.split(index);
            let steps = if axis.stride < 0 { axis.len - 1 - position } else { position };
            offset += steps * axis.stride.unsigned_abs();
            index = outer_index;
        }
        offset
    }

    /// The offsets of the [`LANES`] elements from `first`, which must exist.
    #[inline(always)]
    pub fn band(&self, first: usize) -> [usize; LANES] {
        if let Some(inner) = self.0.last() {
            let (_, position) = inner.split(first);
            if position + LANES <= inner.len {
                let start = self.offset(first);
                return std::array::from_fn(|lane| {
                    start.wrapping_add_signed(lane as isize * inner.stride)
                });
            }
        }
        std::array::from_fn(|lane| self.offset(first + lane))
    }
}

impl Axis {
    /// A flat index as the index over the outer axes and the position on this one. Most arrays
    /// have one axis after merging, and are spared the division.
    #[inline(always)]
    fn split(&self, index: usize) -> (usize, usize) {
        if index < self.len { (0, index) } else { (index / self.len, index % self.len) }
    }
}
