//! One Parquet file, decoded by the `parquet` crate into Arrow arrays.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

/// A batch of doubles and its converted values fit in a core's L2 cache.
const BATCH_ROWS: usize = 16_384;

pub enum PartContent {
    /// Opened again for each column chunk, since clones of a handle share their position.
    File(PathBuf),
    Memory(Bytes),
}

/// A Parquet file whose footer has been read.
pub struct PartFile {
    content: PartContent,
    pub metadata: ParquetMetaData,
    /// The field of each leaf column, named by its path. A leaf within a list has the list's type.
    pub leaves: Vec<Field>,
    /// The types that the decoder is asked to produce.
    decoded_fields: Fields,
}

impl PartFile {
    pub fn open(content: PartContent) -> Result<Self> {
        let metadata = match &content {
            PartContent::File(path) => {
                ParquetMetaDataReader::new().parse_and_finish(&File::open(path)?)?
            }
            PartContent::Memory(bytes) => ParquetMetaDataReader::new().parse_and_finish(bytes)?,
        };
        let file_metadata = metadata.file_metadata();
        let schema = parquet_to_arrow_schema(
            file_metadata.schema_descr(),
            file_metadata.key_value_metadata(),
        )?;
        let mut leaves = Vec::new();
        schema.fields().iter().for_each(|field| collect_leaves(field, &mut leaves));
        for (leaf, column) in leaves.iter_mut().zip(file_metadata.schema_descr().columns()) {
            leaf.set_name(column.path().string());
        }
        let decoded_fields = schema.fields().iter().map(choose_decoded_field).collect();
        Ok(Self { content, metadata, leaves, decoded_fields })
    }

    /// Returns an iterator over the arrays of one column chunk.
    pub fn read_chunk(
        &self,
        row_group: usize,
        leaf: usize,
    ) -> Result<impl Iterator<Item = Result<ArrayRef>> + use<>> {
        let schema = self.metadata.file_metadata().schema_descr();
        let projection = ProjectionMask::leaves(schema, [leaf]);
        let levels = parquet_to_arrow_field_levels(schema, projection, Some(&self.decoded_fields))?;
        let source = RowGroupSource { file: self, row_group: self.metadata.row_group(row_group) };
        let batches =
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &source, BATCH_ROWS, None)?;
        Ok(batches.map(|batch| extract_leaf(batch?.column(0))))
    }
}

fn collect_leaves(field: &Field, leaves: &mut Vec<Field>) {
    let first_leaf = leaves.len();
    match field.data_type() {
        DataType::Struct(children) => {
            children.iter().for_each(|child| collect_leaves(child, leaves))
        }
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => {
            collect_leaves(item, leaves);
            leaves[first_leaf..].fill(field.clone());
        }
        _ => leaves.push(field.clone()),
    }
}

/// Asks for strings as dictionaries, which is how most files store them, so that each distinct
/// string is decoded once.
fn choose_decoded_field(field: &FieldRef) -> Field {
    let create_dictionary =
        |values| DataType::Dictionary(Box::new(DataType::Int32), Box::new(values));
    let data_type = match field.data_type() {
        DataType::Dictionary(_, values) if values.is_string() => create_dictionary(DataType::Utf8),
        DataType::Dictionary(_, values) => (**values).clone(),
        data_type if data_type.is_string() => create_dictionary(DataType::Utf8),
        data_type => data_type.clone(),
    };
    field.as_ref().clone().with_data_type(data_type)
}

/// Descends through structs of one field each. A value is null where any enclosing struct is.
fn extract_leaf(array: &ArrayRef) -> Result<ArrayRef> {
    let Some(parent) = array.as_struct_opt() else { return Ok(array.clone()) };
    let leaf = extract_leaf(parent.column(0))?;
    if parent.nulls().is_none() || leaf.nulls().is_some() || *leaf.data_type() == DataType::Null {
        return Ok(leaf);
    }
    Ok(make_array(leaf.to_data().into_builder().nulls(parent.nulls().cloned()).build()?))
}

/// One row group, as the source of the decoder's pages.
struct RowGroupSource<'a> {
    file: &'a PartFile,
    row_group: &'a RowGroupMetaData,
}

impl RowGroups for RowGroupSource<'_> {
    fn num_rows(&self) -> usize {
        self.row_group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let (chunk, rows) = (self.row_group.column(leaf), self.num_rows());
        let pages: Box<dyn PageReader> = match &self.file.content {
            PartContent::File(path) => {
                Box::new(SerializedPageReader::new(Arc::new(File::open(path)?), chunk, rows, None)?)
            }
            PartContent::Memory(bytes) => {
                Box::new(SerializedPageReader::new(Arc::new(bytes.clone()), chunk, rows, None)?)
            }
        };
        Ok(Box::new(SingleChunk(Some(Box::new(NonEmptyPages(pages))))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.row_group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.file.metadata
    }
}

struct SingleChunk(Option<Box<dyn PageReader>>);

impl Iterator for SingleChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for SingleChunk {}

/// Omits data pages with no values, which are valid but which the decoder takes for the end of the
/// column chunk.
struct NonEmptyPages(Box<dyn PageReader>);

impl Iterator for NonEmptyPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.0.find(|page| {
            !page.as_ref().is_ok_and(|page| page.is_data_page() && page.num_values() == 0)
        })
    }
}

impl PageReader for NonEmptyPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.next().transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }
}
