from .converting import convert as convert
from .converting import read as read
from .gene_lists import parse_gene_list as parse_gene_list
from .gene_lists import read_gene_list as read_gene_list
from .spreadsheets import write_csv as write_csv
from .text import read_text as read_text
