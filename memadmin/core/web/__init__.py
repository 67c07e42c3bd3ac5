"""What every view uses: responses, forms, links and pagination."""
