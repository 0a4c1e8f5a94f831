//! Reads a table that another program holds in memory, such as a data frame.

use std::sync::Arc;

#[cfg(feature = "parquet")]
use super::arrow::convert_arrays;
use super::memory_table::{MemoryColumn, MemoryTable, PartitionTransport};
use super::options::ReadOptions;
use crate::data::table::{
    ColumnType, DataError, Header, Kind, LineMap, LocationUnit, NumberBuffer, Place, Request,
    SharedNumbers, Summary, Table, TypedColumn, ValueFormat, mask_missing_codes,
};

pub struct MemoryReader {
    table: Arc<dyn MemoryTable>,
    columns: Header,
    /// The single column that is offered if the values are pooled.
    pooled: Option<Header>,
    format: ValueFormat,
}

impl MemoryReader {
    pub fn new(table: Arc<dyn MemoryTable>, options: &ReadOptions) -> Result<Self, DataError> {
        let file_options = [
            ("delimiter", options.delimiter.map(String::from)),
            ("skip", (options.skip > 0).then(|| options.skip.to_string())),
            ("skip_footer", options.skip_footer.map(|count| count.to_string())),
            ("no_header", options.no_header.then(|| true.to_string())),
            ("sheet", options.sheet.clone()),
        ];
        if let Some((option, Some(value))) = file_options.into_iter().find(|set| set.1.is_some()) {
            return Err(DataError::BadOption { option, value, reason: "the data are not a file" });
        }
        let columns = Header::new(
            table.get_origin().as_deref().unwrap_or("the table").into(),
            table.list_column_names(),
        );
        let pooled =
            options.pooled.then(|| Header::new(columns.origin.clone(), vec![String::new()]));
        Ok(Self { table, columns, pooled, format: options.to_value_format()? })
    }

    pub fn get_transport(&self) -> Option<Arc<dyn PartitionTransport>> {
        self.table.get_transport()
    }

    pub fn header(&self) -> &Header {
        self.pooled.as_ref().unwrap_or(&self.columns)
    }

    pub fn read(self, requests: &[Request]) -> Result<Table<'static>, DataError> {
        if self.table.get_transport().is_some() {
            return Err(DataError::Partitioned);
        }
        let to_request = |index| Request { index, kind: Kind::Numbers };
        let requests = match self.pooled {
            Some(_) => self.columns.candidates().into_iter().map(to_request).collect(),
            None => requests.to_vec(),
        };
        let (mut lines, row_count) = (LineMap::default(), self.table.row_count());
        lines.push_consecutive(1, row_count);
        let start = Place {
            origin: self.table.get_origin().map(Arc::from),
            unit: LocationUnit::Row,
            number: 1,
        };
        let mut table =
            Table::without_columns(self.columns.clone(), lines, start, self.format.clone())?;
        let indices: Vec<usize> = requests.iter().map(|request| request.index).collect();
        for (request, column) in requests.into_iter().zip(self.table.get_columns(&indices)) {
            let column = self.convert_column(request, column)?;
            if column.len() != row_count {
                return Err(DataError::UnequalLengths {
                    column: self.columns.get_name(request.index)?.to_owned(),
                    found: column.len(),
                    expected: row_count,
                });
            }
            table.insert_column(request, column)?;
        }
        match self.pooled {
            Some(header) => table.pool_columns(header),
            None => Ok(table),
        }
    }

    #[cfg_attr(not(feature = "parquet"), expect(unused_variables))]
    fn convert_column(
        &self,
        request: Request,
        column: MemoryColumn,
    ) -> Result<TypedColumn<'static>, DataError> {
        match column {
            MemoryColumn::Numbers(values) => Ok(self.share_numbers(values)),
            #[cfg(feature = "parquet")]
            MemoryColumn::Arrow(field, arrays) => match super::arrow::share_numbers(&arrays) {
                Some(values) => Ok(self.share_numbers(values)),
                None => {
                    let field = field.with_name(self.columns.get_name(request.index)?);
                    convert_arrays(
                        self.columns.origin(),
                        &field,
                        &arrays,
                        request.kind,
                        &self.format,
                    )
                }
            },
        }
    }

    /// Copies the values only if some may be codes for a missing value.
    fn share_numbers(&self, values: SharedNumbers) -> TypedColumn<'static> {
        let buffer = NumberBuffer::Shared(values);
        if self.format.missing.is_empty() {
            let summary = Summary::of(buffer.as_slice());
            return TypedColumn::from_buffer(ColumnType::Number, buffer, summary);
        }
        let mut values = buffer.as_slice().to_vec();
        mask_missing_codes(&mut values, &self.format.missing, None);
        TypedColumn::from_numbers(ColumnType::Number, values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Column, Source};

    struct OneColumn(Arc<Vec<f64>>);

    impl MemoryTable for OneColumn {
        fn list_column_names(&self) -> Vec<String> {
            vec!["x".into()]
        }

        fn row_count(&self) -> usize {
            self.0.len()
        }

        fn get_columns(&self, _: &[usize]) -> Vec<MemoryColumn> {
            vec![MemoryColumn::Numbers(SharedNumbers(self.0.clone()))]
        }
    }

    #[test]
    fn numbers_are_copied_only_to_mask_missing_codes() {
        let values = Arc::new(vec![1.0, -999.0, 3.0]);
        for (missing, missing_count) in [(vec![], 0), (vec!["-999".to_owned()], 1)] {
            let tables = vec![("x".into(), Arc::new(OneColumn(values.clone())) as _)];
            let options = ReadOptions { tables, missing, ..ReadOptions::default() };
            let request = Request { index: 0, kind: Kind::Numbers };
            let table = Source::open("x".as_ref(), &options).unwrap().read(&[request]).unwrap();
            let column = table.get(0, Kind::Numbers).unwrap();
            let Column::Numbers(numbers) = &*column else { panic!("expected numbers") };
            assert_eq!(numbers.summary.missing, missing_count);
            assert_eq!(numbers.values.as_ptr() == values.as_ptr(), missing_count == 0);
        }
    }
}
