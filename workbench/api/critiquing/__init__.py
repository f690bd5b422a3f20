"""`wb.critique`: read a fit, run the checks of `checks/critique`, and put them into words."""
