use ceilnet_formats::{Array, Expected, parse_table, read_array, read_patterns, write_array};
use proptest::prelude::*;

use crate::TestFile;

fn parse_values(text: &str, expected: Expected, header: Option<bool>) -> Result<Vec<f64>, String> {
    parse_table(text.as_bytes(), expected, header)
        .map(|table| table.to_f64())
        .map_err(|error| error.to_string())
}

#[test]
fn table_dialects_parse_to_same_values() {
    for text in [
        "0.5,-1,2\n3,4,5",
        "\u{feff}0.5,-1,2\r\n\r\n3,4,5\r\n,,\r\n",
        "0.5,-1,2\r3,4,5\r",
        "# NumPy\n5.000e-01 -1.000e+00 2.000e+00\n3.000e+00 4.000e+00 5.000e+00 # last\n",
        "[[ 0.5 -1.   2. ]\n [ 3.   4.   5. ]]",
        "% MATLAB\n   5.0000000e-01  -1.0000000e+00   2.0000000e+00\n   3.0000000e+00   4.0000000e+00   5.0000000e+00\n",
        ",0,1,2\n0,0.5,-1,2\n1,3,4,5\n",
        "index,0,1,2\n0,0.5,-1,2\n1,3,4,5\n",
        "     0  1  2\n0  0.5 -1  2\n1  3.0  4  5\n",
        "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",0.5,-1,2\n\"2\",3,4,5\n",
        "\"V1\" \"V2\" \"V3\"\n\"1\" 0.5 -1 2\n\"2\" 3 4 5\n",
        "\"\";\"V1\";\"V2\";\"V3\"\n\"1\";0,5;-1;2\n\"2\";3;4;5\n",
        "sep=;\nThresholds, 2027;;\n\na;b;c\n0,5;−1;2\n3;4;5\n",
        "My thresholds\nlow\t0,5\t-1\t2\nhigh\t3\t4\t5\n",
        ",,,\n,a,b,c\n,\"0,5\",-1,2\n,3,4,5\n",
        "\"1\" 0.5 -1 2\n\"2\" 3 4 5\n",
        "name,1,2,3\nlow,0.5,-1,2\nhigh,3,4,5\n",
        "Run 7\n0.5 -1 2\n3 4 5\n",
    ] {
        for header in [None, Some(true), Some(false)] {
            assert_eq!(
                parse_values(text, Expected::Width(3), header),
                Ok(vec![0.5, -1.0, 2.0, 3.0, 4.0, 5.0]),
                "{text}"
            );
        }
    }
}

#[test]
fn utf16_table_is_decoded() {
    let utf16: Vec<u8> = "\u{feff}1\t2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(parse_table(&utf16, Expected::Rows, None).unwrap().to_f64(), [1.0, 2.0]);
}

#[test]
fn vector_parses_from_row_or_column() {
    for text in [
        "1,0,1",
        "1\n0\n1",
        "0\n1\n0\n1",
        ",0\n0,1\n1,0\n2,1",
        "x\nTRUE\nFALSE\nTRUE",
        "0,1,2\n1,0,1",
        "initial state\n1 0 1",
    ] {
        assert_eq!(parse_values(text, Expected::Count(3), None), Ok(vec![1.0, 0.0, 1.0]), "{text}");
    }
}

#[test]
fn expected_shape_resolves_commas_in_vectors() {
    assert_eq!(parse_values("0,5\n1\n-2,25", Expected::Count(3), None), Ok(vec![0.5, 1.0, -2.25]));
    assert_eq!(parse_values("\"x\"\n0,5\n-1,5", Expected::Width(2), None), Ok(vec![0.5, -1.5]));
    assert_eq!(parse_values("0,5\n-1,5", Expected::Count(2), None), Ok(vec![0.5, -1.5]));
    assert_eq!(parse_values("TRUE,FALSE", Expected::Count(2), None), Ok(vec![1.0, 0.0]));
}

#[test]
fn expected_shape_resolves_column_numbers() {
    assert_eq!(parse_values("0,1\n1,0", Expected::Square, None), Ok(vec![0.0, 1.0, 1.0, 0.0]));
    assert_eq!(parse_values("0,1\n0,1\n1,0", Expected::Square, None), Ok(vec![0.0, 1.0, 1.0, 0.0]));
}

#[test]
fn invalid_first_weight_does_not_turn_a_symmetric_matrix_into_labels() {
    for (corner, a, b) in [("N/A", "3", "7"), ("#N/A", "3", "7"), ("0x", "1.5", "-2")] {
        let text = format!("{corner},{a},{b}\n{a},0,4\n{b},4,0");
        assert!(parse_values(&text, Expected::Square, None).unwrap_err().contains(corner));
    }
    let labelled = parse_values("unit,3,7\n3,0,4\n7,4,0", Expected::Square, None);
    assert_eq!(labelled, Ok(vec![0.0, 4.0, 4.0, 0.0]));
}

#[test]
fn ambiguous_column_numbers_require_header_argument() {
    assert!(
        parse_values("0,1\n5,6", Expected::Width(2), None)
            .unwrap_err()
            .contains("may be a header or data")
    );
    assert_eq!(parse_values("0,1\n5,6", Expected::Width(2), Some(true)), Ok(vec![5.0, 6.0]));
    assert_eq!(
        parse_values("0,1\n5,6", Expected::Width(2), Some(false)),
        Ok(vec![0.0, 1.0, 5.0, 6.0])
    );
}

#[test]
fn short_counting_column_below_title_is_data() {
    assert_eq!(
        parse_values("My patterns\n0 1 1\n1 0 1", Expected::Rows, None),
        Ok(vec![0.0, 1.0, 1.0, 1.0, 0.0, 1.0])
    );
}

#[test]
fn ambiguous_index_column_requires_header_argument() {
    let indexed = "0,9\n1,8\n2,7\n3,6";
    assert!(parse_values(indexed, Expected::Rows, None).unwrap_err().contains("row numbers"));
    assert_eq!(parse_values(indexed, Expected::Rows, Some(true)), Ok(vec![9.0, 8.0, 7.0, 6.0]));
}

#[test]
fn header_argument_drops_numeric_first_row() {
    assert_eq!(parse_values("10,20\n1,0", Expected::Rows, Some(true)), Ok(vec![1.0, 0.0]));
}

#[test]
fn quoted_title_does_not_merge_columns() {
    assert_eq!(
        parse_values("\"My patterns\"\n1,0\n1,1", Expected::Rows, None),
        Ok(vec![1.0, 0.0, 1.0, 1.0])
    );
    assert_eq!(
        parse_values("\"W\"\n1,0\n0,1", Expected::Square, None),
        Ok(vec![1.0, 0.0, 0.0, 1.0])
    );
}

#[test]
fn malformed_tables_report_cause() {
    for (text, expected_message) in [
        ("1,2,3\n4,x,6\n7,8,9", "line 2, column 2: \"x\""),
        ("1,2,x\n4,5,6", "line 1, column 3"),
        ("1,2,3\n4,,6\n7,8,9", "line 2, column 2"),
        ("1,2,3\n4,5\n7,8,9", "line 2 has 2 values"),
        ("1,2,3\n#N/A,5,6\n7,8,9", "line 2, column 1"),
        ("1,234\t5.5\n2\t3", "thousands"),
        ("a,b\n", "no rows of numbers"),
    ] {
        let message = parse_values(text, Expected::Rows, None).unwrap_err();
        assert!(message.contains(expected_message), "{text}: {message}");
    }
}

proptest! {
    #![proptest_config(crate::create_seeded_config(4000))]

    #[test]
    fn corrupted_table_is_read_or_rejected_without_panic(
        bytes in prop_oneof![
            crate::mutate_bytes(b"Title\n,0,1\n0,1.5,-2\n1,3,4e2\n".into()),
            crate::mutate_bytes(b"\"a\" \"b\"\n\"1\" 1 2\n".into()),
            crate::mutate_bytes(b"x;0,5\ny;1\n".into()),
        ],
        header in any::<Option<bool>>(),
    ) {
        match parse_table(&bytes, Expected::Square, header) {
            Ok(table) => prop_assert!((1..=bytes.len()).contains(&table.values().len())),
            Err(error) => prop_assert!(!error.to_string().is_empty()),
        }
    }
}

#[test]
fn comma_pairs_below_quoted_name_parse_only_if_unambiguous() {
    let parse_with_title =
        |rows: &str, expected| parse_values(&format!("\"Cues\"\n{rows}"), expected, None);
    assert_eq!(parse_with_title("1,0\n1,1", Expected::Rows), Ok(vec![1.0, 0.0, 1.0, 1.0]));
    assert_eq!(parse_with_title("0,25\n0,5", Expected::Rows), Ok(vec![0.25, 0.5]));
    assert_eq!(parse_with_title("1,5\n2,05", Expected::Rows), Ok(vec![1.5, 2.05]));
    let pairs = "3,5\n1,2\n7,4";
    assert_eq!(parse_with_title(pairs, Expected::Width(3)), Ok(vec![3.5, 1.2, 7.4]));
    assert_eq!(parse_with_title(pairs, Expected::Width(2)), Ok(vec![3.0, 5.0, 1.0, 2.0, 7.0, 4.0]));
    assert!(parse_with_title(pairs, Expected::Rows).unwrap_err().contains("or two numbers"));
}

#[test]
fn incomplete_rows_are_rejected_with_line_number() {
    for (text, line) in [
        ("x,y,z\n,1,1\n1,0,1\n1,1,0\n0,0,1", 2),
        (",1,1\n1,0,1\n1,1,0\n0,0,1", 1),
        ("x,y,z\n0,1,\n1,0,1\n1,1,0", 2),
        ("0,1,\n1,0,1\n1,1,0", 1),
        ("1,0,1\n,1,0\n1,1,0", 2),
        ("1,0,1\n1,1,0\n,1,0", 3),
        (",x,y\na,1,\nb,1,0\nc,0,1", 2),
        (",x,y\na,,\nb,1,0\nc,0,1", 2),
        ("x,y\n1,0\n,\n0,1", 3),
        ("5%,3%,9%\n3,4,5\n6,7,9", 1),
        ("name,x,y\n#1,1,1\nb,1,0\nc,0,1", 2),
        ("W =\n\n   1.0e+03 *\n\n  1.5 0.1\n  0.1 1.5", 3),
    ] {
        let error = parse_values(text, Expected::Rows, None).expect_err(text);
        assert!(error.starts_with(&format!("line {line}")), "{text:?}: {error}");
    }
}

#[test]
fn hash_inside_row_name_is_not_a_comment() {
    assert_eq!(
        parse_values("run #1,1,1\nrun #2,1,0", Expected::Rows, None).unwrap(),
        [1.0, 1.0, 1.0, 0.0]
    );
}

fn parse_patterns(text: &str, shape: Option<&[usize]>) -> Result<(Vec<usize>, Vec<f64>), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let array = read_patterns(file.path(), Expected::Rows, None, shape);
    array.map(|array| (array.shape().to_vec(), array.to_f64())).map_err(|error| error.to_string())
}

#[test]
fn grid_styles_parse_to_same_patterns() {
    let values = [1, 1, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 1, 0, 0, 1, 1, 1].map(f64::from).to_vec();
    for text in [
        "XXX\n.X.\n.X.\n\nX..\nX..\nXXX\n",
        "# two letters\r\n###\r\n-#-\r\n-#-\r\n\r\n\r\n#--\r\n#--\r\n###\r\n\r\n",
        "* * *\n. * .\n. * .\n\n* . .\n* . .\n* * *",
        "###\n #\n #\n\n#\n#\n###",
        "###\n0#0\n0#0\n\n#00\n#00\n###",
        "111\n.1.\n.1.\n\n1..\n1..\n111",
        "111\n010\n010\n\n100\n100\n111",
        "1 1 1\n0 1 0\n0 1 0\n\n1 0 0\n1 0 0\n1 1 1",
    ] {
        assert_eq!(parse_patterns(text, None), Ok((vec![2, 3, 3], values.clone())), "{text:?}");
    }
}

#[test]
fn grid_shape_is_inferred_from_blocks() {
    assert_eq!(
        parse_patterns("### \n    \n### \n\n# # \n    \n# # \n", None).unwrap().0,
        [2, 3, 4]
    );
    assert_eq!(parse_patterns("0 1 0\n1 1 1\n\n1 0 0\n1 1 1", None).unwrap().0, [2, 2, 3]);
}

#[test]
fn shape_argument_reshapes_values() {
    let values = [1, 1, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 1, 0, 0, 1, 1, 1].map(f64::from).to_vec();
    let line = "1,1,1,0,1,0,0,1,0,1,0,0,1,0,0,1,1,1";
    assert_eq!(parse_patterns(line, Some(&[3, 3])), Ok((vec![2, 3, 3], values)));
    assert!(parse_patterns(line, Some(&[4])).unwrap_err().contains("don't divide"));
}

#[test]
fn single_column_is_one_pattern() {
    assert_eq!(parse_patterns("1\n-1\n1\n1", None).unwrap().0, [1, 4]);
    assert_eq!(parse_patterns("12\n10\n\n255", None).unwrap().0, [1, 3]);
}

#[test]
fn column_of_levels_may_start_with_zero() {
    for text in ["0\n1\n1\n0", "0\n1\n1\n1", "0\n3\n0\n2"] {
        assert_eq!(parse_patterns(text, None).unwrap().0, [1, 4], "{text:?}");
    }
}

#[test]
fn zero_above_column_of_other_values_is_ambiguous() {
    for text in ["0\n1\n-1\n1", "0\n1.0\n0.0\n1.0"] {
        assert!(parse_patterns(text, None).unwrap_err().contains("header or data"), "{text:?}");
    }
}

#[test]
fn rows_separated_by_blank_lines_are_patterns() {
    assert_eq!(parse_patterns("1,0\n\n0,1\n\n1,1", None).unwrap().0, [3, 2]);
}

#[test]
fn ambiguous_or_uneven_grids_are_rejected() {
    assert!(parse_patterns("111\n010\n010", None).unwrap_err().contains("grids of 3 x 3"));
    assert!(parse_patterns("XX\nX.\n\nX.", None).unwrap_err().contains("line 4"));
    assert!(parse_patterns("AB\nBA", None).unwrap_err().contains("background"));
}

/// Returns enough copies of `line` to fill several of the blocks that are parsed in parallel.
fn repeat_line(line: &str) -> String {
    line.repeat(20_000)
}

#[test]
fn large_table_round_trips_in_order() {
    let values: Vec<f64> = (0..7 * 9000).map(|index| f64::from(index) + 0.5).collect();
    let (array, file) = (Array::new(&[9000, 7], values).unwrap(), TestFile::new("a.csv", b""));
    write_array(&file.path, &array).unwrap();
    assert_eq!(read_array(&file.path, Expected::Rows, None).unwrap(), array);
}

#[test]
fn large_table_reports_its_first_invalid_line() {
    let text = [repeat_line("1,2\n"), repeat_line("1,x\n"), "1,2\n".into()].concat();
    let error = parse_values(&text, Expected::Rows, None).unwrap_err();
    assert!(error.starts_with("line 20001, column 2"), "{error}");
}

#[test]
fn distant_row_decides_the_decimal_mark() {
    let text = "1,200\t5\n".to_owned() + &repeat_line("3\t4\n");
    assert!(parse_values(&text, Expected::Rows, None).unwrap_err().contains("thousands"));
    assert_eq!(parse_values(&(text + "1,5\t2\n"), Expected::Rows, None).unwrap()[0], 1.2);
}
