<testsuite>
  <testcase classname="shop" name="pays" time="0.5">
    <properties><property name="quality" value="0.8"/></properties>
  </testcase>
  <testcase classname="shop" name="ships" time="0.25"/>
  <testcase classname="shop" name="refunds" time="0.5"><failure type="AssertionError" message="wrong"/></testcase>
  <testcase classname="shop" name="later"><skipped message="not built"/></testcase>
</testsuite>
