"""Each format of workbook, as the sheets that its owner sees."""
