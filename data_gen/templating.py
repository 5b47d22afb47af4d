"""Loads the files under templates/."""

import jinja2

TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("fixloop.data_gen"))
