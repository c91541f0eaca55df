"""What people look at: the HTML report, explanations of one image, and CSV for spreadsheets."""
