from .helpers import corpus as corpus
from .helpers import scores as scores
from .helpers import splits as splits
from .helpers.stock import stock_nuts as stock_nuts
from .runner.conduct import begin as begin
from .runner.study import table_path as table_path
