//! What a kernel is given: its arguments' values for a batch, and ways to compute a result that can fail row by row.
//!
//! Arrow's own kernels fail a whole batch, with the value in the message. So they serve only where nothing can fail.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, Datum, StringArray, make_array, new_empty_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer, NullBufferBuilder, OffsetBuffer, ScalarBuffer};
use arrow_schema::ArrowError;

use crate::types::Type;
use crate::{BATCH_BYTES_MAX, STRING_BYTES_MAX};

/// Why a row fails, as words to follow the part of the expression. Being fixed text, it cannot hold a record's value.
pub type Problem = &'static str;

pub const OVERFLOW: Problem = "overflows its type";
const TOO_LONG: Problem = "makes a string of more than 64 MiB";

pub type Computed = Result<ArrayRef, ArrowError>;

pub fn batch_too_large() -> ArrowError {
    ArrowError::ComputeError("its strings for one batch of rows take more than 1 GiB".into())
}

/// A value for each row of a batch, or one that is the same for all.
#[derive(Clone)]
pub struct Column {
    pub array: ArrayRef,
    pub is_scalar: bool,
}

impl Datum for Column {
    fn get(&self) -> (&dyn Array, bool) {
        (self.array.as_ref(), self.is_scalar)
    }
}

impl Column {
    pub fn rows(array: ArrayRef) -> Self {
        Self { array, is_scalar: false }
    }

    /// Where the row's value is in the array.
    #[inline]
    pub fn index(&self, row: usize) -> usize {
        if self.is_scalar { 0 } else { row }
    }

    /// The rows that are not null.
    pub fn valid(&self, rows: usize) -> BooleanBuffer {
        match self.array.logical_nulls() {
            Some(nulls) if !self.is_scalar => nulls.into_inner(),
            Some(nulls) if nulls.is_null(0) => BooleanBuffer::new_unset(rows),
            _ => BooleanBuffer::new_set(rows),
        }
    }

    /// With a value for each row.
    pub fn expand(&self, rows: usize) -> Computed {
        if !self.is_scalar {
            return Ok(self.array.clone());
        }
        arrow_select::take::take(&self.array, &arrow_array::UInt32Array::from(vec![0; rows]), None)
    }

    /// Reads values of a fixed width by their row.
    pub fn values<T: ArrowNativeType>(&self) -> impl Fn(usize) -> T + '_ {
        let data = self.array.to_data();
        let values = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
        move |row| values[self.index(row)]
    }

    pub fn booleans(&self) -> impl Fn(usize) -> bool + '_ {
        let array = self.array.as_boolean();
        move |row| array.value(self.index(row))
    }

    pub fn strings<'a>(&'a self) -> impl Fn(usize) -> &'a str + 'a {
        let array = self.array.as_string::<i32>();
        move |row| array.value(self.index(row))
    }

    /// Reads strings, binary values or UUIDs as bytes.
    pub fn bytes<'a>(&'a self) -> impl Fn(usize) -> &'a [u8] + 'a {
        let (strings, binary) = (self.array.as_string_opt::<i32>(), self.array.as_binary_opt::<i32>());
        move |row| match (strings, binary) {
            (Some(strings), _) => strings.value(self.index(row)).as_bytes(),
            (_, Some(binary)) => binary.value(self.index(row)),
            _ => self.array.as_fixed_size_binary().value(self.index(row)),
        }
    }
}

/// One run of a kernel. Its methods visit only the rows that need a result and have no null argument.
pub struct Call<'a> {
    pub arguments: &'a [Column],
    pub rows: usize,
    ty: &'a Type,
    needed: &'a BooleanBuffer,
    failed: RefCell<Vec<(usize, Problem)>>,
}

impl std::ops::Index<usize> for Call<'_> {
    type Output = Column;

    fn index(&self, argument: usize) -> &Column {
        &self.arguments[argument]
    }
}

impl<'a> Call<'a> {
    pub fn new(ty: &'a Type, arguments: &'a [Column], needed: &'a BooleanBuffer) -> Self {
        Self { arguments, rows: needed.len(), ty, needed, failed: RefCell::default() }
    }

    pub fn into_failed(self) -> Vec<(usize, Problem)> {
        self.failed.into_inner()
    }

    /// The rows that need a result, and have a value in each of `arguments`.
    pub fn rows_with(&self, arguments: &[Column]) -> BooleanBuffer {
        let with_nulls = arguments.iter().filter(|argument| argument.array.logical_null_count() > 0);
        with_nulls.fold(self.needed.clone(), |rows, argument| &rows & &argument.valid(self.rows))
    }

    /// Computes `rows`, and returns which of them have a value.
    fn visit(
        &self,
        rows: BooleanBuffer,
        mut compute: impl FnMut(usize) -> Result<bool, Problem>,
    ) -> Option<NullBuffer> {
        let mut valid = NullBufferBuilder::new(self.rows);
        for (start, end) in rows.set_slices() {
            valid.append_n_nulls(start - valid.len());
            for row in start..end {
                valid.append(compute(row).unwrap_or_else(|problem| {
                    self.failed.borrow_mut().push((row, problem));
                    false
                }));
            }
        }
        valid.append_n_nulls(self.rows - valid.len());
        valid.finish().filter(|nulls| nulls.null_count() > 0)
    }

    /// Computes values of a fixed width. `T` is how the result's type is held.
    pub fn map<T: ArrowNativeType>(&self, mut compute: impl FnMut(usize) -> Result<T, Problem>) -> Computed {
        self.map_or_null(|row| compute(row).map(Some))
    }

    pub fn map_or_null<T: ArrowNativeType>(
        &self,
        mut compute: impl FnMut(usize) -> Result<Option<T>, Problem>,
    ) -> Computed {
        let mut values = vec![T::default(); self.rows];
        let nulls = self
            .visit(self.rows_with(self.arguments), |row| Ok(compute(row)?.map(|value| values[row] = value).is_some()));
        let data = new_empty_array(&self.ty.arrow()).to_data().into_builder();
        Ok(make_array(data.len(self.rows).buffers(vec![Buffer::from_vec(values)]).nulls(nulls).build()?))
    }

    pub fn test(&self, mut compute: impl FnMut(usize) -> Result<bool, Problem>) -> Computed {
        let mut values = vec![false; self.rows];
        let nulls = self.visit(self.rows_with(self.arguments), |row| {
            values[row] = compute(row)?;
            Ok(true)
        });
        Ok(Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(self.rows, |row| values[row]), nulls)))
    }

    /// Computes strings or binary values, as the result's type says.
    pub fn write(&self, compute: impl FnMut(usize, &mut Output) -> Result<(), Problem>) -> Computed {
        self.write_rows(self.rows_with(self.arguments), compute)
    }

    pub fn write_rows(
        &self,
        rows: BooleanBuffer,
        mut compute: impl FnMut(usize, &mut Output) -> Result<(), Problem>,
    ) -> Computed {
        let mut output = Output { bytes: Vec::new(), row_start: 0 };
        let mut lengths = vec![0; self.rows];
        let nulls = self.visit(rows, |row| {
            output.row_start = output.bytes.len();
            if output.row_start > BATCH_BYTES_MAX {
                return Ok(false);
            }
            compute(row, &mut output).inspect_err(|_| output.bytes.truncate(output.row_start))?;
            lengths[row] = output.bytes.len() - output.row_start;
            Ok(true)
        });
        if output.bytes.len() > BATCH_BYTES_MAX {
            return Err(batch_too_large());
        }
        let (offsets, bytes) = (OffsetBuffer::from_lengths(lengths), Buffer::from_vec(output.bytes));
        Ok(match self.ty {
            Type::String => Arc::new(StringArray::try_new(offsets, bytes, nulls)?),
            _ => Arc::new(BinaryArray::try_new(offsets, bytes, nulls)?),
        })
    }
}

/// Where a kernel writes a row's string, within [`STRING_BYTES_MAX`].
pub struct Output {
    bytes: Vec<u8>,
    row_start: usize,
}

impl Output {
    #[inline]
    pub fn push(&mut self, more: impl AsRef<[u8]>) -> Result<(), Problem> {
        let more = more.as_ref();
        if self.bytes.len() - self.row_start + more.len() > STRING_BYTES_MAX {
            return Err(TOO_LONG);
        }
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    pub fn push_char(&mut self, char: char) -> Result<(), Problem> {
        self.push(char.encode_utf8(&mut [0; 4]))
    }

    pub fn print(&mut self, value: impl fmt::Display) -> Result<(), Problem> {
        fmt::Write::write_fmt(self, format_args!("{value}")).map_err(|_| TOO_LONG)
    }

    /// What the row has so far.
    pub fn written(&mut self) -> &mut [u8] {
        &mut self.bytes[self.row_start..]
    }
}

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text).map_err(|_| fmt::Error)
    }
}
