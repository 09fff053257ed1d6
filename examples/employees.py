"""Filter, pick rows, group, test groups and sort.

Usage: python examples/employees.py [FILE]
FILE needs the columns EmployeeName, Department and Salary. Without one, a small table is used.
"""

import sys

import orebody as ob

STAFF = {
    "EmployeeName": ["Noor", "Mateo", "Ingrid", "Kofi", "Wen", "Priya", "Tomas"],
    "Department": [10, 20, 10, 30, 20, 10, 30],
    "Salary": [820, 640, 1150, 290, 975, 560, 710],
}

employees = ob.read_table(sys.argv[1]) if sys.argv[1:] else ob.Table(STAFF)

print("Paid over 700, best first")
employees.where("Salary > 700").sort_by("Salary desc", "EmployeeName").show()

print("\nRows 0, 2 and 3")
employees.rows(0, range(2, 4)).select("EmployeeName", "Salary").show()

print("\nDepartments that pay over 1,000 in all")
(
    employees.group_by("Department")
    .agg("sum(Salary)", "median(Salary)", people="count(*)")
    .having("Salary_sum > 1000")
    .sort_by("Salary_sum desc")
    .show()
)
